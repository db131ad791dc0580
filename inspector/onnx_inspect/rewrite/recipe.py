"""Recipes: the steps of a history as JSON, to be taken again on another export."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from onnx_inspect.errors import InspectError
from onnx_inspect.files import replacing
from onnx_inspect.rewrite.action import Action, ApplyPass, Edit, check_keys
from onnx_inspect.rewrite.engine.question import Readings
from onnx_inspect.text import printable

RECIPE_FORMAT = 1


def write_recipe(path: Path, actions: Iterable[Action]) -> None:
    """One step to a line, so that it reads and diffs well."""
    steps = ",\n".join(f"    {json.dumps(_to_json(a), ensure_ascii=False)}" for a in actions)
    with replacing(path) as file:
        file.write(f'{{\n  "format": {RECIPE_FORMAT},\n  "steps": [\n{steps}\n  ]\n}}\n'.encode())


def read_recipe(path: Path) -> list[Action]:
    try:
        recipe = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise InspectError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InspectError(f"{path} is not a recipe in JSON: {error}") from None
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
            actions.append(_from_json(step))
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


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f'the key "{key}" is given twice')
    return dict(pairs)


def _to_json(action: Action) -> dict[str, Any]:
    if isinstance(action, Edit):
        return {"edit": action.name, **action.arguments}
    details = {"node": action.node, "initializer": action.initializer, "readings": action.readings}
    return {"pass": action.name} | {key: detail for key, detail in details.items() if detail}


def _from_json(step: Any) -> Action:
    if not isinstance(step, dict) or not isinstance(step.get("pass", step.get("edit")), str):
        raise InspectError('it needs the name of a "pass" or of an "edit"')
    check_text(step)
    if "pass" in step:
        check_keys(step, {"pass": str, "node": str, "initializer": str, "readings": Readings}, ())
        return ApplyPass(step.pop("pass"), **step)
    return Edit(step.pop("edit"), step)
