"""The engine's advice, with the screen's keys in place of flags."""

import re

_INPUT_FLAG = r"""--(?:inputs FILE\.npz|input .+?=\S+|dim .+?=N|shape .+?:SHAPE)['"]?"""
_KEYS_FOR_FLAGS = {
    rf"{_INPUT_FLAG}(?: or {_INPUT_FLAG})?$": "the key i",
    r"--provider-option (\S+)": r"the option \1, under the key X,",
    r"reload the model$": "L reloads the model, and can take your rewrites again",
    r"run the model that far$": "c runs the model that far",
    r"rewrite --passes restore-precision --reference FLOAT\.onnx": "the key f",
    r"see --expected": "see the key X",
    r"as --runtime-python": "under the key X",
    r"--rtol (\S+)": r"a relative tolerance of \1, under the key X",
    r"--rtol": "a relative tolerance, under the key X",
}


def with_keys(advice: str) -> str:
    """Flags that no key stands for, such as --kernels, stay."""
    for flag, key in _KEYS_FOR_FLAGS.items():
        advice = re.sub(flag, key, advice)
    return advice
