"""Setting the run against onnxruntime, saved values or another model."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onnx_inspect.api.comparing import compare, providers
from onnx_inspect.api.matching import check_expected, compare_models
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.parsing import parse_inputs, parse_number
from onnx_inspect.model.graph import Node
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.session import Session
from onnx_inspect.tensors.difference import gaps
from onnx_inspect.tensors.values import Value, describe
from onnx_inspect.text import listed
from onnx_inspect_tui.commands.files import as_path
from onnx_inspect_tui.commands.navigation import selected
from onnx_inspect_tui.comparison import Comparison, Gap, with_expected, with_model, with_runtime
from onnx_inspect_tui.dialogs import Choice, Field, Form, words_of
from onnx_inspect_tui.probe import Shown
from onnx_inspect_tui.state import Place
from onnx_inspect_tui.workspace import Workspace

_SIDES = ("ours", "theirs", "difference")
_TOLERANCE = Field(example="what rounding explains")


async def toggle_comparison(workspace: Workspace) -> None:
    """The comparison at hand or, without one, a new one with the runtime that was last chosen."""
    if workspace.state.comparison:
        workspace.toggle(workspace.compare)
    else:
        await _with_runtime(workspace, **workspace.state.runtime_choice)


async def choose_other_side(workspace: Workspace) -> None:
    names = await workspace.read(lambda session: providers())
    choices: list[Choice[Callable[[Workspace], Awaitable[None]]]] = [
        *(Choice(partial(_with_runtime, provider=n), f"onnxruntime on {n}") for n in names),
        Choice(_with_options, "onnxruntime, with options or under another Python…"),
        Choice(_with_expected, "Values saved from the source framework…"),
        Choice(_with_model, "Another model…"),
    ]
    await (await workspace.pick("Compare with", choices))(workspace)


async def next_side(workspace: Workspace) -> None:
    """Theirs, the difference and ours in turn, of the chosen value or else the node's result."""
    state = workspace.state
    if not (comparison := state.comparison) or not (read_theirs := comparison.theirs):
        raise InspectError("x compares with onnxruntime first")
    if workspace.pane is workspace.compare and isinstance(workspace.compare.subject, Place):
        state.visit(workspace.compare.subject)
    place, note = selected(workspace), state.shown.note
    side = _SIDES[(_SIDES.index(note) + 1) % 3] if note in _SIDES else "theirs"
    name = place.port or next(iter(place.node.outputs or place.node.inputs), "")
    source = state.atlas.home[place.node.id].source(name)
    node = source if isinstance(source, Node) and name not in place.node.outputs else place.node
    gap = comparison.gaps.get(node.id, Gap(None))

    def read(debugger: Debugger) -> Value:
        if side == "theirs":
            return read_theirs(name, node.id)
        ours = _ours(debugger, node, name, gap)
        return ours if side == "ours" else _apart(ours, read_theirs(name, node.id))

    state.asked = Shown(name, await workspace.read(lambda s: read(s.debugger)), note=side)
    workspace.focus_on(workspace.tensor)


def _ours(debugger: Debugger, node: Node, name: str, gap: Gap) -> Value:
    """From the same iteration as theirs."""
    if not gap.path:
        return debugger.value(name, node)
    for step in debugger.machine.executions.get(node.id, ()):
        if step.outputs and step.scope.path == gap.path:
            return debugger.read(step.outputs[node.outputs.index(name)])
    raise InspectError(f"their value is from {gap.path[-1]}; c runs ours that far")


def _apart(ours: Value, theirs: Value) -> Value:
    match ours, theirs:
        case np.ndarray() as a, np.ndarray() as b if a.shape == b.shape:
            return gaps(a, b)
        case list(a), list(b) if len(a) == len(b):
            return list(map(_apart, a, b))
        case dict(a), dict(b) if a.keys() == b.keys():
            return {key: gaps(np.asarray(a[key]), np.asarray(b[key]))[()] for key in a}
    raise InspectError(f"no difference can be taken of {describe(ours)} and {describe(theirs)}")


async def _with_runtime(workspace: Workspace, **choice: Any) -> None:
    await _show(workspace, lambda session: with_runtime(compare(session, **choice)))
    workspace.state.runtime_choice = choice


async def _with_options(workspace: Workspace) -> None:
    fields = {
        "Provider": Field("cpu", is_suggestion=True),
        "Its options": Field(example="use_tf32=0"),
        "The Python that has this onnxruntime": Field(example="this one"),
        "Relative tolerance": _TOLERANCE,
        "Absolute tolerance": _TOLERANCE,
    }
    form = Form("Compare with onnxruntime", fields)

    async def accept() -> None:
        provider, options, python, rtol, atol = form.answers
        await _with_runtime(
            workspace,
            provider=provider,
            provider_options=parse_inputs(words_of(options)),
            runtime_python=as_path(python) if python else None,
            rtol=parse_number(rtol) if rtol else None,
            atol=parse_number(atol) if atol else None,
        )

    await workspace.converse(form, accept)


async def _with_expected(workspace: Workspace) -> None:
    def against(session: Session, path: Path, rtol: float | None) -> Comparison:
        return with_expected(check_expected(session, path, rtol=rtol), path.name)

    await _with_file(workspace, "Compare with saved values", "expected.npz", against)


async def _with_model(workspace: Workspace) -> None:
    atlas = workspace.state.atlas

    def against(session: Session, path: Path, rtol: float | None) -> Comparison:
        return with_model(compare_models(session, path, rtol=rtol), path.name, atlas)

    await _with_file(workspace, "Compare with another model", "model_int8.onnx", against)


async def _with_file(
    workspace: Workspace,
    title: str,
    example: str,
    against: Callable[[Session, Path, float | None], Comparison],
) -> None:
    form = Form(title, {"File": Field(example=example), "Relative tolerance": _TOLERANCE})

    async def accept() -> None:
        path, text = form.answers
        if not path:
            raise InspectError("name a file, or press esc")
        rtol = parse_number(text) if text else None
        await _show(workspace, lambda session: against(session, as_path(path), rtol))

    await workspace.converse(form, accept)


async def _show(workspace: Workspace, make: Callable[[Session], Comparison]) -> None:
    state = workspace.state
    if replaced := state.snapshot.replaced:
        raise InspectError(f"a comparison cannot use the replaced {listed(replaced)}; V undoes it")
    comparison = await workspace.work(make)
    state.comparison, state.ledger = comparison, replace(state.ledger, compared=comparison.findings)
    workspace.focus_on(workspace.compare)
