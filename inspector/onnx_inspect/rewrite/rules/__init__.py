"""The built-in rules. Each Rule that a module below this package defines is found by itself."""

import importlib
import pkgutil
from functools import cache

from onnx_inspect.rewrite.engine.rule import Rule


@cache
def built_in_rules() -> tuple[Rule, ...]:
    found = pkgutil.walk_packages(__path__, f"{__name__}.")
    modules = [importlib.import_module(module.name) for module in found]
    rules = (value for m in modules for value in vars(m).values() if isinstance(value, Rule))
    return tuple(dict.fromkeys(rules))
