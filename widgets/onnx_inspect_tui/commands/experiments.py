"""Trying things: replaced values, streaming, float16, saving values, and reproductions."""

import re
from pathlib import Path

from onnx_inspect.api import experiments, saving
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import in_brief
from onnx_inspect.inputs.parsing import parse_inputs
from onnx_inspect.present.blocks import Findings, verdict
from onnx_inspect.present.experiments import describe_chunks, describe_float16
from onnx_inspect.text import counted, listed
from onnx_inspect_tui.commands.files import ask_target, beside_model
from onnx_inspect_tui.commands.values import EXPRESSION_HINT, open_value
from onnx_inspect_tui.completion import Names, value_names
from onnx_inspect_tui.dialogs import Field, Form, words_of
from onnx_inspect_tui.workspace import Workspace

_PAIRS = "OUTPUT=INPUT pairs, beyond those whose names match"


async def replace_value(workspace: Workspace) -> None:
    name = _open_name(workspace)
    await workspace.ask(
        f"Replace {name}",
        lambda text: workspace.work(lambda s: experiments.replace_value(s, name, text)),
        Field(example="nan_to_num(_)", completes=value_names(workspace.state.graph_index.revision)),
        f"An .npy or .pb file, or an expression where _ is the present value.\n{EXPRESSION_HINT}",
    )
    workspace.state.asked = None
    workspace.say(f"Replaced {name}; c goes on from there, and V takes it back.")


async def undo_replacement(workspace: Workspace) -> None:
    await workspace.work(experiments.undo_replacement)
    workspace.state.asked = None


async def carry(workspace: Workspace) -> None:
    ports = _ports(workspace)
    fields = {
        _PAIRS: Field(example="hn=h0", completes=ports),
        "New inputs": Field(example="input_ids=[[42]]", completes=ports),
    }
    form = Form("Carry outputs into the next run", fields)

    async def accept() -> dict[str, str]:
        pairs, inputs = map(_pairs, form.answers)
        return await workspace.work(lambda session: experiments.carry(session, pairs, inputs))

    used = await workspace.converse(form, accept)
    workspace.state.follow()
    workspace.say(f"Carried {listed((f'{a} to {b}' for a, b in used.items()), 3)}")


async def check_chunks(workspace: Workspace) -> None:
    fields = {
        "Length of a chunk": Field("1", is_default=True),
        "Dimension to cut along": Field(
            example="the main input's length", completes=Names(workspace.state.snapshot.feed.dims)
        ),
        _PAIRS: Field(example="hn=h0", completes=_ports(workspace)),
    }
    form = Form("Check that chunks equal the whole", fields)

    async def accept() -> None:
        size, dim, pairs = form.answers
        if not size.isdecimal():
            raise InspectError(f"'{size}' is not a length")
        report = await workspace.read(
            lambda s: experiments.check_chunks(s, int(size), dim=dim or None, pairs=_pairs(pairs))
        )
        first = verdict(report, "the chunks equal the whole")
        workspace.show_results(
            "Chunks", [first, Findings(report.findings), *describe_chunks(report)]
        )

    await workspace.converse(form, accept)


async def float16_risks(workspace: Workspace) -> None:
    risks = await workspace.read(experiments.float16_risks)
    workspace.show_results("Float16", describe_float16(risks))


async def save_value(workspace: Workspace) -> None:
    """What is in the tensor pane, be it of another iteration, of the other side or evaluated."""
    shown = await open_value(workspace)

    async def write(path: Path, overwrite: bool) -> None:
        await workspace.read(lambda s: saving.save_array(s, path, shown.value, overwrite=overwrite))
        workspace.say(f"Saved {path}")

    suggestion = re.sub(r"\W+", "_", shown.name).strip("_")[-60:] or "value"
    await ask_target(workspace, f"Save {shown.name} to", f"{suggestion}.npy", write)


async def save_all_values(workspace: Workspace) -> None:
    async def write(path: Path, overwrite: bool) -> None:
        count = await workspace.read(lambda s: saving.save_values(s, path, overwrite=overwrite))
        workspace.say(f"Saved {counted(count, 'value')} to {path}")

    await ask_target(workspace, "Save all values to", beside_model(workspace, ".values.npz"), write)


async def save_outputs(workspace: Workspace) -> None:
    async def write(path: Path, overwrite: bool) -> None:
        try:
            report = await workspace.work(
                lambda s: saving.save_outputs(s, path, overwrite=overwrite)
            )
        finally:
            workspace.state.follow()
        if not report.finished:
            reason = "".join(f": {in_brief(fault)}" for fault in report.faults[:1])
            raise InspectError(f"the run did not finish, so no outputs are saved{reason}")
        workspace.say(f"Saved {path}")

    suggestion = beside_model(workspace, ".outputs.npz")
    await ask_target(workspace, "Save the outputs of all samples to", suggestion, write)


async def reduce(workspace: Workspace) -> None:
    # It needs all of comparing, which the first frame must not wait for.
    from onnx_inspect.api import reducing
    from onnx_inspect.api.reproduction import foreign_files
    from onnx_inspect.present.reduce import describe_reduction

    async def write(folder: Path, overwrite: bool) -> reducing.ReduceReport:
        return await workspace.read(lambda s: reducing.reduce(s, folder, overwrite=overwrite))

    title = "Write the smallest reproduction to the folder"
    suggestion = beside_model(workspace, "-reduced")
    report = await ask_target(workspace, title, suggestion, write, foreign_files)
    workspace.show_results("Reproduction", describe_reduction(report))


def _open_name(workspace: Workspace) -> str:
    if not (name := workspace.state.node_values.shown.name):
        raise InspectError("no value is open")
    return name


def _ports(workspace: Workspace) -> Names:
    graph = workspace.state.graph_index.revision.graph
    return Names((*graph.input_names, *graph.output_names))


def _pairs(text: str) -> dict[str, str]:
    return parse_inputs(words_of(text))
