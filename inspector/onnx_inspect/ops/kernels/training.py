"""The optimizers of the preview training domain."""

from collections.abc import Callable

import numpy as np

from onnx_inspect.ops.call import InvalidNode
from onnx_inspect.ops.checks import name_of, need_broadcast_to, one_of, scalar
from onnx_inspect.ops.registry import kernel
from onnx_inspect.tensors.values import Tensor

DOMAIN = "ai.onnx.preview.training"
Tensors = tuple[Tensor, ...]


def _update_each(update: Callable[..., Tensors], tensors: Tensors, roles: int) -> Tensors:
    """Inputs and outputs are grouped by role: all parameters, then all gradients, and so on."""
    count, spare = divmod(len(tensors), roles)
    if spare or not count:
        raise InvalidNode(
            f"after the rate and the count come {len(tensors)} inputs, "
            f"and each optimized tensor needs {roles}"
        )
    for position, tensor in enumerate(tensors):
        parameter = position % count
        need_broadcast_to(tensor, position + 2, tensors[parameter].shape, name_of(parameter + 2))
    updated = [update(*tensors[parameter::count]) for parameter in range(count)]
    return tuple(tensor for role in zip(*updated, strict=True) for tensor in role)


@kernel("Adagrad", domain=DOMAIN)
def adagrad(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    decay_factor: float,
    epsilon: float,
    norm_coefficient: float,
) -> Tensors:
    step = float(np.divide(scalar(rate, 0), 1 + scalar(count, 1) * decay_factor))

    def update(x: Tensor, gradient: Tensor, squares: Tensor) -> Tensors:
        gradient = norm_coefficient * x + gradient
        squares = squares + gradient * gradient
        return x - step * gradient / (np.sqrt(squares) + epsilon), squares

    return _update_each(update, tensors, 3)


@kernel("Adam", domain=DOMAIN)
def adam(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    epsilon: float,
    norm_coefficient: float,
    norm_coefficient_post: float,
) -> Tensors:
    step, t = scalar(rate, 0), scalar(count, 1)
    if t > 0:
        step *= float(np.sqrt(1 - np.power(beta, t)) / (1 - np.power(alpha, t)))

    def update(x: Tensor, gradient: Tensor, average: Tensor, squares: Tensor) -> Tensors:
        gradient = norm_coefficient * x + gradient
        average = alpha * average + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient * gradient
        x = x - step * average / (np.sqrt(squares) + epsilon)
        return (1 - norm_coefficient_post) * x, average, squares

    return _update_each(update, tensors, 4)


@kernel("Momentum", domain=DOMAIN)
def momentum(
    rate: Tensor,
    count: Tensor,
    *tensors: Tensor,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> Tensors:
    one_of("mode", mode, "standard", "nesterov")
    step, gain = scalar(rate, 0), beta if scalar(count, 1) > 0 else 1

    def update(x: Tensor, gradient: Tensor, velocity: Tensor) -> Tensors:
        gradient = norm_coefficient * x + gradient
        velocity = alpha * velocity + gain * gradient
        direction = gradient + alpha * velocity if mode == "nesterov" else velocity
        return x - step * direction, velocity

    return _update_each(update, tensors, 3)
