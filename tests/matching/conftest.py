import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from samples import ROOT


@pytest.fixture(scope="session")
def hook():
    """The source of the hook that the manual gives."""
    page = (ROOT / "docs/comparing.md").read_text("utf-8")
    return re.search(r"```python\n(import collections.*?)```", page, re.S)[1]


@pytest.fixture(scope="session")
def with_torch(hook):
    """Runs a script of this folder under an interpreter that has torch, with the hook on stdin."""
    python = os.environ.get("TORCH_PYTHON")
    if not python and all(map(importlib.util.find_spec, ["torch", "onnxscript"])):
        python = sys.executable
    if not python:
        give_up = pytest.fail if os.environ.get("REQUIRE_TORCH") else pytest.skip
        give_up("needs torch and onnxscript, here or in the interpreter TORCH_PYTHON")

    def run(script, *args):
        command = [python, Path(__file__).with_name(script), *args]
        subprocess.run(command, input=hook.encode(), check=True)

    return run
