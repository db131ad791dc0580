"""The names of execution providers, and how to get one."""

from collections.abc import Mapping, Sequence

from onnx_inspect.errors import InspectError
from onnx_inspect.shell import command
from onnx_inspect.text import listed

CPU = "CPUExecutionProvider"

_ELSEWHERE = "in an environment of its own, and pass its Python as --runtime-python"
_GPU_INSTALL = command("pip", "install", "onnxruntime-gpu[cuda,cudnn]")
_INSTALL = {
    "webgpu": "run `pip install onnxruntime-ep-webgpu`; it needs a GPU with a Vulkan, Metal or "
    "Direct3D 12 driver",
    "cuda": f"run `{_GPU_INSTALL}` {_ELSEWHERE}; it needs an NVIDIA GPU",
    "tensorrt": f"install onnxruntime-gpu and TensorRT {_ELSEWHERE}",
    "dml": f"run `pip install onnxruntime-directml` {_ELSEWHERE}",
    "openvino": f"run `pip install onnxruntime-openvino` {_ELSEWHERE}",
    "coreml": "it comes with onnxruntime on macOS",
}
_PACKAGES = {
    "cuda": "onnxruntime-gpu",
    "tensorrt": "onnxruntime-gpu",
    "dml": "onnxruntime-directml",
    "openvino": "onnxruntime-openvino",
    "qnn": "onnxruntime-qnn",
    "rocm": "onnxruntime-rocm",
}


def short_name(provider: str) -> str:
    """As in "cuda" for "CUDAExecutionProvider"."""
    return provider.lower().removesuffix("executionprovider")


def how_to_install(provider: str) -> str:
    other = f"install a build of onnxruntime that has it {_ELSEWHERE}"
    return _INSTALL.get(short_name(provider), other)


def refuse_mixed_builds(wanted: str, builds: Mapping[str, str], python: str) -> None:
    """For a provider that is missing or cannot start. `builds` are the installed packages."""
    package = _PACKAGES.get(short_name(wanted), "")
    if package in builds and len(builds) > 1:
        remove = command(python, "-m", "pip", "uninstall", "-y", *builds)
        install = command(python, "-m", "pip", "install", f"{package}=={builds[package]}")
        raise InspectError(
            f"the provider {wanted} is lost, since {listed(builds)} are installed together and "
            f"overwrite each other; run `{remove}`, and then `{install}`"
        )


def usable(providers: Sequence[str]) -> list[str]:
    """Azure's provider runs no node here: it calls a service."""
    return [name for name in providers if short_name(name) != "azure"]


def choose(wanted: str, providers: Sequence[str], deviceless: Sequence[str]) -> str:
    for name in providers:
        if short_name(name) == short_name(wanted):
            return name
    if short_name(wanted) in map(short_name, deviceless):
        raise InspectError(
            f"the provider {wanted} is installed, but finds no GPU; install the GPU's driver, or "
            "a software one and set ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1"
        )
    raise InspectError(
        f"onnxruntime has no provider '{wanted}', only {listed(map(short_name, providers))}; "
        f"{how_to_install(wanted)}"
    )
