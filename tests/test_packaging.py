"""What pyproject.toml declares is what the code needs."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from samples import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["text"]]


def canonical(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported():
    for path in [*ROOT.glob("inspector/**/*.py"), *ROOT.glob("widgets/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_each_imported_package_is_declared():
    others = {*imported()} - {*sys.stdlib_module_names, "onnx_inspect", "onnx_inspect_tui", "wire"}
    declared, providers = set(map(canonical, DECLARED)), packages_distributions()
    assert {
        name for name in others if declared.isdisjoint(map(canonical, providers[name]))
    } == set()


def test_ci_runs_the_oldest_onnxruntime_that_is_allowed():
    (tested,) = re.findall(r"onnxruntime==([\d.]+)\.\*", (ROOT / ".ci/run").read_text())
    assert f"onnxruntime>={tested}" in DECLARED
