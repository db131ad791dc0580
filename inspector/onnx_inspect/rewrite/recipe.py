"""Recipes: the steps of a history as JSON, to be taken again on another export."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from onnx_inspect.errors import InspectError
from onnx_inspect.files import replacing
from onnx_inspect.json_file import read_json
from onnx_inspect.rewrite.action import Action, ApplyPass, Edit, check_keys
from onnx_inspect.rewrite.engine.question import Readings
from onnx_inspect.rewrite.fitting.target import TARGET, Target
from onnx_inspect.rewrite.precision.aim import MEASURED, RESTORE, Aim
from onnx_inspect.text import printable

RECIPE_FORMAT = 1


def write_recipe(path: Path, actions: Iterable[Action]) -> None:
    """One step to a line, so that it reads and diffs well."""
    steps = ",\n".join(f"    {json.dumps(_to_json(a, path), ensure_ascii=False)}" for a in actions)
    with replacing(path) as file:
        file.write(f'{{\n  "format": {RECIPE_FORMAT},\n  "steps": [\n{steps}\n  ]\n}}\n'.encode())


def read_recipe(path: Path) -> list[Action]:
    recipe = read_json(path, "a recipe")
    if not isinstance(recipe, dict) or not isinstance(recipe.get("steps"), list):
        raise InspectError(f'{path} is not a recipe: it needs "format" and a list of "steps"')
    if (version := recipe.get("format")) != RECIPE_FORMAT:
        raise InspectError(
            f'{path} has "format": {json.dumps(version)}, and this release reads {RECIPE_FORMAT}; '
            "correct it, or upgrade onnx-inspect"
        )
    actions = []
    for number, step in enumerate(recipe["steps"], 1):
        try:
            actions.append(_from_json(step, path))
        except InspectError as error:
            raise InspectError(f"step {number} of {path}: {error}") from None
    return actions


def is_recipe(path: Path) -> bool:
    with suppress(InspectError):
        read_recipe(path)
        return True
    return False


def check_text(step: Mapping[str, Any]) -> None:
    """JSON and Python can spell half of a character, which no model or file can hold."""
    try:
        json.dumps(step, ensure_ascii=False, default=repr).encode()
    except UnicodeEncodeError as error:
        half = printable(error.object[error.start])
        raise InspectError(f"{half} is a lone surrogate, and no character; remove it") from None


def _to_json(action: Action, recipe: Path) -> dict[str, Any]:
    if isinstance(action, Edit):
        return {"edit": action.name, **action.arguments}
    if action.aim:
        return {"pass": action.name} | action.aim.to_json(recipe.resolve().parent)
    if action.target and not action.target.is_runtime:
        return {"pass": TARGET} | action.target.to_json()
    details = {"node": action.node, "initializer": action.initializer, "readings": action.readings}
    return {"pass": action.name} | {key: detail for key, detail in details.items() if detail}


def _from_json(step: Any, recipe: Path) -> Action:
    if not isinstance(step, dict) or not isinstance(step.get("pass", step.get("edit")), str):
        raise InspectError('it needs the name of a "pass" or of an "edit"')
    check_text(step)
    if step.get("pass") == TARGET:
        del step["pass"]
        return ApplyPass(TARGET, target=Target.from_json(step))
    if (name := step.get("pass", "").partition("=")[0].strip()) in MEASURED:
        own = {"reference": str} if name == RESTORE else {}
        check_keys(step, {"pass": str, "rtol": float, "atol": float} | own, ())
        if name != step["pass"]:
            raise InspectError(f'"pass" must be just "{name}"')
        return ApplyPass(name, aim=Aim.from_json(step, recipe.resolve().parent))
    if "pass" in step:
        check_keys(step, {"pass": str, "node": str, "initializer": str, "readings": Readings}, ())
        return ApplyPass(step.pop("pass"), **step)
    return Edit(step.pop("edit"), step)
