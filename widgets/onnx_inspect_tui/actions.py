"""The one table of actions. It feeds the keys, the footer, the palette and the help."""

from functools import partial

from onnx_inspect_tui.action import Action
from onnx_inspect_tui.commands import (
    comparing,
    cutting,
    editing,
    experiments,
    faults,
    general,
    inputs,
    navigation,
    rewriting,
    stepping,
    text,
    values,
)
from onnx_inspect_tui.panes.rows import FAR
from onnx_inspect_tui.panes.tensor import MODES

_MAIN = ("graph", "node", "run")
_NODE, _TENSOR, _REWRITES, _COMPARE = ("node",), ("tensor",), ("rewrites",), ("compare",)
_REPORTS = ("findings", "overview", "compare", "results", "help")

GROUPS = {
    "Run": [
        Action("n", "Next node", stepping.step_over, {"next": _MAIN}),
        Action("s", "Step into a body or a function", stepping.step_into, {"into": ("graph",)}),
        Action("o", "Step out", stepping.step_out),
        Action("p", "Back one node", stepping.back_over, {"back": _MAIN}),
        Action("P", "Back one node, into bodies too", stepping.back_into),
        Action("c", "Continue", stepping.resume, {"run": _MAIN}),
        Action("C", "Continue through NaN and overflow", stepping.resume_through_faults),
        Action("t", "Run to the selected node", stepping.run_to_selected),
        Action("R", "Restart", stepping.restart),
        Action("b", "Breakpoint on this node", stepping.toggle_breakpoint, {"break": _MAIN}),
        Action("B", "Breakpoints on ops, patterns, conditions and NaN", stepping.edit_breakpoints),
    ],
    "Graph": [
        Action("/", "Find a node or a value", navigation.find, {"find": ("graph",)}),
        Action("<", "Go to a producer", navigation.to_producer, {"producer": _NODE}),
        Action(">", "Go to a consumer", navigation.to_consumer, {"consumer": _NODE}),
        Action("[", "Back to the previous place", navigation.go_back),
        Action("]", "Forward to the next place", navigation.go_forward),
        Action(".", "Go to where the run stands", navigation.to_current),
        Action("F", "Filter by name, op or type", navigation.filter_nodes),
        Action("a", "Show only ancestors", partial(navigation.only_relatives, upstream=True)),
        Action("d", "Show only descendants", partial(navigation.only_relatives, upstream=False)),
        Action("N", "Show only nodes with NaN or infinity", navigation.only_non_finite),
        Action("-", "Fold all modules and bodies", navigation.fold_all),
        Action("+", "Unfold all", navigation.unfold_all),
        Action("K", "Show or fold constants, shape nodes and QDQ", navigation.toggle_constants),
        Action("#", "Show sizes as symbols or as numbers", navigation.toggle_symbols),
    ],
    "Values": [
        Action(",", "Open the node's next input or output", navigation.next_port),
        *(
            Action(str(key), f"Show as {mode.lower()}", partial(values.show_as, mode))
            for key, mode in enumerate(MODES, 1)
        ),
        Action("6", "Show an output's top answers or boxes", values.show_answers),
        Action("", "Name the classes, from a file of labels", values.name_classes),
        Action("S", "Slice", values.slice_value, {"slice": _TENSOR}),
        Action("A", "Choose axes and position", values.choose_axes, {"axes": _TENSOR}),
        Action("{", "Previous plane", partial(values.turn, -1)),
        Action("}", "Next plane", partial(values.turn, 1), {"plane": _TENSOR}),
        Action("M", "Jump to the largest magnitude", values.jump_to_largest, {"max": _TENSOR}),
        Action("I", "Jump to the first NaN or infinity", values.jump_to_nan, {"NaN": _TENSOR}),
        Action("Q", "Show a quantized value as its numbers, or as stored", values.toggle_numbers),
        Action("=", "Evaluate an expression, or any value by name", values.evaluate_expression),
        Action("w", "Watch this value, or stop", values.toggle_watch, {"watch": _TENSOR}),
        Action("W", "Save this value", experiments.save_value),
        Action("", "Save all values", experiments.save_all_values),
    ],
    "Diagnose": [
        Action("!", "Findings", general.toggle_findings),
        Action(
            "g",
            "Go to the cause, then to the next",
            faults.go_to_cause,
            {"cause": ("findings", "compare")},
        ),
        Action("f", "Apply the fix and run again", rewriting.fix, {"fix": ("findings",)}),
        Action(
            "m", "Overview of the model and its run", general.toggle_overview, {"overview": _MAIN}
        ),
        Action(
            "x",
            "Compare with onnxruntime, or the last side",
            comparing.toggle_comparison,
            {"compare": _MAIN},
        ),
        Action(
            "X",
            "Compare with a provider, saved values or a model",
            comparing.choose_other_side,
            {"other side": _COMPARE},
        ),
        Action(
            "D", "Show theirs, the difference or ours", comparing.next_side, {"theirs": _COMPARE}
        ),
        Action("O", "Open the worst sample of the comparison", comparing.open_worst_sample),
        Action("", "Reduce to the smallest reproduction", experiments.reduce),
    ],
    "Experiment": [
        Action("i", "Change the inputs", inputs.change_inputs),
        Action("v", "Replace this value", experiments.replace_value),
        Action("V", "Take back the last replacement", experiments.undo_replacement),
        Action("", "Run all samples, or all frames of a sound", faults.run_samples),
        Action("", "Save the outputs of all samples", experiments.save_outputs),
        Action("", "Sweep: try other sizes of each dimension", faults.sweep),
        Action("", "Carry outputs into the next run", experiments.carry),
        Action("", "Generate text", text.generate_text),
        Action("", "Check that chunks equal the whole", experiments.check_chunks),
        Action("", "List what float16 could not hold", experiments.float16_risks),
    ],
    "Rewrite": [
        Action("r", "Passes and history", general.toggle_rewrites, {"rewrite": _MAIN}),
        Action("g", "Go to the match in the graph", rewriting.go_to_match, only_in="rewrites"),
        Action("e", "Edit by hand", editing.edit, {"edit": _NODE}),
        Action("space", "Mark this node for a cut, or unmark it", cutting.toggle_mark),
        Action("ctrl+x", "Cut out the part between the marks", cutting.cut),
        Action("u", "Undo", rewriting.undo, {"undo": _REWRITES}),
        Action("U ctrl+r", "Redo", rewriting.redo, {"redo": _REWRITES}),
        Action("E", "Export the model", rewriting.export, {"export": _REWRITES}),
        Action("", "List what does not fit a target", rewriting.list_misfits),
        Action("", "Save the history as a recipe", rewriting.save_recipe),
        Action("", "Replay a recipe", rewriting.replay_recipe),
        Action("", "Add passes from a Python file", rewriting.load_passes),
    ],
    "Everywhere": [
        Action("up k", "Up", partial(general.move, -1)),
        Action("down j", "Down", partial(general.move, 1)),
        Action("left h", "Left, or fold", partial(general.move_across, -1)),
        Action(
            "right l", "Right, or unfold", partial(general.move_across, 1), {"matches": _REWRITES}
        ),
        Action("pageup", "Page up", partial(general.turn_page, -1)),
        Action("pagedown", "Page down", partial(general.turn_page, 1)),
        Action("home", "To the top", partial(general.move, -FAR)),
        Action("end G", "To the bottom", partial(general.move, FAR)),
        Action(
            "enter",
            "Open or apply; compute a value that has not run",
            general.enter,
            {"open": _REPORTS, "apply": _REWRITES, "open or remove": ("run",)},
        ),
        Action(
            "escape",
            "Close, or cancel long work",
            general.leave,
            {"close": _REPORTS + _REWRITES, "back": _TENSOR},
        ),
        Action("tab", "Next pane", partial(general.next_pane, 1), {"pane": _MAIN}),
        Action("shift+tab", "Previous pane", partial(general.next_pane, -1)),
        Action("z", "Zoom the pane", general.zoom, {"zoom": _TENSOR + _NODE}),
        Action("y", "Copy the node's name, or the finding", general.copy_selected),
        Action("Y", "Copy the value's name", general.copy_value_name),
        Action("L", "Reload the file", general.reload),
        Action("T", "Light or dark theme", general.toggle_theme),
        Action(": ctrl+p", "Command palette", general.palette, {"commands": ()}),
        Action("?", "Help", general.toggle_help, {"help": ()}),
        Action("q ctrl+c", "Quit", general.leave_program, {"quit": ()}),
    ],
}
