"""Setting the run against onnxruntime, saved values or another model.

The engine's comparisons are imported when used, so that the first frame does not wait for them.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from onnx_inspect.api.values import value_in_iteration
from onnx_inspect.errors import InspectError
from onnx_inspect.inputs.parsing import parse_inputs, parse_number
from onnx_inspect.session import Session
from onnx_inspect.tensors.values import Value
from onnx_inspect.text import listed
from onnx_inspect_tui.commands.faults import run_trial
from onnx_inspect_tui.commands.files import as_path
from onnx_inspect_tui.commands.navigation import selected
from onnx_inspect_tui.comparison import Comparison, NodeDifference, OtherSide
from onnx_inspect_tui.completion import PATHS
from onnx_inspect_tui.dialogs import Choice, Field, Form, words_of
from onnx_inspect_tui.graph.index import GraphIndex
from onnx_inspect_tui.node_values import ShownValue
from onnx_inspect_tui.workspace import Workspace

_SIDES = ("ours", "theirs", "difference")
_TOLERANCE = Field(example="what rounding explains")


async def toggle_comparison(workspace: Workspace) -> None:
    """The comparison at hand or, without one, a new one with the side that was last chosen."""
    if workspace.state.comparison:
        workspace.toggle(workspace.compare)
    elif side := workspace.state.other_side:
        await _show(workspace, side)
    else:
        await _with_runtime(workspace)


async def choose_other_side(workspace: Workspace) -> None:
    from onnx_inspect.api.comparing import providers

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
    from onnx_inspect.api.comparing import absolute_difference

    state = workspace.state
    if not (comparison := state.comparison):
        raise InspectError("there is no comparison yet; x makes one")
    if comparison.worst:  # Their values may be of another sample than the debugger's.
        raise InspectError("that needs one sample: O opens the worst, and x then compares it")
    if workspace.pane is workspace.compare and (chosen := state.locate(workspace.compare.subject)):
        state.visit(chosen)
    location, note = selected(workspace), state.shown.note
    side = _SIDES[(_SIDES.index(note) + 1) % 3] if note in _SIDES else "theirs"
    name = location.port or next(iter(location.node.outputs or location.node.inputs), "")
    source = state.graph_index.scope_of[location.node.id].source(name)
    node = source if source and name not in location.node.outputs else location.node
    difference = comparison.differences.get(node.id, NodeDifference(None))

    def read(session: Session) -> Value:
        if side == "theirs":
            return comparison.theirs(name, node.id)
        if comparison.ours:
            ours = comparison.ours(name, node.id)
        else:
            ours = value_in_iteration(session, node, name, difference.path)
        if side == "ours":
            return ours
        return absolute_difference(ours, comparison.theirs(name, node.id))

    state.asked = ShownValue(name, await workspace.read(read), note=side)
    workspace.focus_on(workspace.tensor)


async def open_worst_sample(workspace: Workspace) -> None:
    comparison = workspace.state.comparison
    if not comparison or not comparison.worst:
        raise InspectError("x or X compares many samples first; i reads them")
    await run_trial(workspace, comparison.worst)
    workspace.say(f"The inputs are now those of {comparison.worst.label}.")


async def _with_runtime(workspace: Workspace, **choice: Any) -> None:
    from onnx_inspect.api.comparing import compare
    from onnx_inspect_tui.comparison_reports import with_runtime

    await _show(workspace, lambda session, index: with_runtime(compare(session, **choice)))


async def _with_options(workspace: Workspace) -> None:
    fields = {
        "Provider": Field("cpu", is_default=True),
        "Its options": Field(example="use_tf32=0"),
        "The Python that has this onnxruntime": Field(example="this one", completes=PATHS),
        "Relative tolerance": _TOLERANCE,
        "Absolute tolerance": _TOLERANCE,
        "The library of a plug-in provider": Field(example="none", completes=PATHS),
    }
    form = Form("Compare with onnxruntime", fields)

    async def accept() -> None:
        provider, options, python, rtol, atol, library = form.answers
        await _with_runtime(
            workspace,
            provider=provider,
            provider_options=parse_inputs(words_of(options)),
            provider_library=as_path(library) if library else None,
            runtime_python=as_path(python) if python else None,
            rtol=parse_number(rtol) if rtol else None,
            atol=parse_number(atol) if atol else None,
        )

    await workspace.converse(form, accept)


async def _with_expected(workspace: Workspace) -> None:
    from onnx_inspect.api.matching import check_expected
    from onnx_inspect_tui.comparison_reports import with_expected

    def against(session: Session, index: GraphIndex, path: Path, rtol: float | None) -> Comparison:
        return with_expected(check_expected(session, path, rtol=rtol), path.name)

    await _with_file(workspace, "Compare with saved values", "expected.npz", against)


async def _with_model(workspace: Workspace) -> None:
    from onnx_inspect.api.matching import compare_models
    from onnx_inspect_tui.comparison_reports import with_model

    def against(session: Session, index: GraphIndex, path: Path, rtol: float | None) -> Comparison:
        return with_model(compare_models(session, path, rtol=rtol), path.name, index)

    await _with_file(workspace, "Compare with another model", "model_int8.onnx", against)


async def _with_file(
    workspace: Workspace,
    title: str,
    example: str,
    against: Callable[[Session, GraphIndex, Path, float | None], Comparison],
) -> None:
    form = Form(
        title, {"File": Field(example=example, completes=PATHS), "Relative tolerance": _TOLERANCE}
    )

    async def accept() -> None:
        path, text = form.answers
        if not path:
            raise InspectError("name a file, or press esc")
        rtol = parse_number(text) if text else None
        await _show(workspace, lambda session, index: against(session, index, as_path(path), rtol))

    await workspace.converse(form, accept)


async def _show(workspace: Workspace, side: OtherSide) -> None:
    state = workspace.state
    if replaced := state.snapshot.replaced:
        raise InspectError(f"a comparison cannot use the replaced {listed(replaced)}; V undoes it")
    index = state.graph_index
    comparison = await workspace.work(lambda session: side(session, index))
    state.other_side = side
    state.comparison, state.findings = (
        comparison,
        replace(state.findings, compared=comparison.findings),
    )
    workspace.compare.start_over()
    workspace.focus_on(workspace.compare)
