"""The one table of actions. It feeds the keys, the footer, the palette and the help."""

from functools import partial

from onnx_inspect_tui.action import Action
from onnx_inspect_tui.commands import comparing, faults, general, navigation, stepping, values
from onnx_inspect_tui.panes.rows import FAR
from onnx_inspect_tui.panes.tensor import MODES

_MAIN = ("graph", "node", "run")
_TENSOR = ("tensor",)
_REPORTS = ("findings", "overview", "compare", "rewrites", "history", "help")

# fmt: off
GROUPS = {
    "Run": [
        Action(("n",), "Next node", stepping.step_over, "next", hint_in=_MAIN),
        Action(("s",), "Step into an If, a Loop, a Scan or a function", stepping.step_into),
        Action(("o",), "Step out", stepping.step_out),
        Action(("p",), "Back one node", stepping.back_over, "back", hint_in=_MAIN),
        Action(("P",), "Back one node, into bodies too", stepping.back_into),
        Action(("c",), "Continue", stepping.resume, "continue", hint_in=_MAIN),
        Action(("C",), "Continue through NaN and overflow", stepping.resume_through_faults),
        Action(("t",), "Run to the selected node", stepping.run_to_selected),
        Action(("R",), "Restart", stepping.restart),
        Action(("b",), "Breakpoint on this node", stepping.toggle_breakpoint, "break", hint_in=_MAIN),
        Action(("B",), "Breakpoints on ops, patterns, conditions, NaN", stepping.edit_breakpoints),
    ],
    "Graph": [
        Action(("/",), "Find a node or a value", navigation.find, "find", hint_in=_MAIN),
        Action(("<",), "Go to a producer", navigation.to_producer, "producer", hint_in=("node",)),
        Action((">",), "Go to a consumer", navigation.to_consumer, "consumer", hint_in=("node",)),
        Action(("[",), "Back to the previous place", navigation.go_back),
        Action(("]",), "Forward to the next place", navigation.go_forward),
        Action((".",), "Go to where the run stands", navigation.to_current),
        Action(("F",), "Filter by name, op or type", navigation.filter_nodes),
        Action(("a",), "Show only ancestors", navigation.only_ancestors),
        Action(("d",), "Show only descendants", navigation.only_descendants),
        Action(("N",), "Show only nodes with NaN or infinity", navigation.only_non_finite),
        Action(("-",), "Fold all scopes and bodies", navigation.fold_all),
        Action(("+",), "Unfold all", navigation.unfold_all),
        Action(("K",), "Show or fold constants", navigation.toggle_constants),
    ],
    "Values": [
        Action((",",), "Open the node's next input or output", navigation.next_port),
        *(
            Action((str(key),), f"Show as {mode.lower()}", partial(values.show_as, mode))
            for key, mode in enumerate(MODES, 1)
        ),
        Action(("S",), "Slice", values.slice_value, "slice", hint_in=_TENSOR),
        Action(("A",), "Choose axes and position", values.choose_axes, "axes", hint_in=_TENSOR),
        Action(("{",), "Previous plane", partial(values.turn, -1)),
        Action(("}",), "Next plane", partial(values.turn, 1), "plane", hint_in=_TENSOR),
        Action(("M",), "Jump to the largest magnitude", values.jump_to_largest, "max", hint_in=_TENSOR),
        Action(("I",), "Jump to the first NaN or infinity", values.jump_to_nan, "NaN", hint_in=_TENSOR),
        Action(("=",), "Evaluate an expression or any value", values.evaluate_expression),
        Action(("w",), "Watch this value", values.toggle_watch, "watch", hint_in=_TENSOR),
    ],
    "Diagnose": [
        Action(("!",), "Findings", general.toggle_findings),
        Action(("g",), "Go to the cause", faults.go_to_cause, "cause", hint_in=("findings",)),
        Action((), "Sweep: try other sizes of each dimension", faults.sweep),
        Action(("m",), "Overview of the model", general.toggle_overview),
        Action(("x",), "Compare", comparing.compare_with, "compare", hint_in=(*_MAIN, "compare")),
    ],
    "Everywhere": [
        Action(("up", "k"), "Up", partial(general.move, -1)),
        Action(("down", "j"), "Down", partial(general.move, 1)),
        Action(("left", "h"), "Left, or fold", partial(general.move_across, -1)),
        Action(("right", "l"), "Right, or unfold", partial(general.move_across, 1)),
        Action(("pageup",), "Page up", partial(general.turn_page, -1)),
        Action(("pagedown", "space"), "Page down", partial(general.turn_page, 1)),
        Action(("home",), "To the top", partial(general.move, -FAR)),
        Action(("end", "G"), "To the bottom", partial(general.move, FAR)),
        Action(("enter",), "Open; compute a value that has not run", general.enter, "open", hint_in=_REPORTS),
        Action(("escape",), "Close, or cancel long work", general.leave, "close", hint_in=_REPORTS + _TENSOR),
        Action(("tab",), "Next pane", partial(general.next_pane, 1)),
        Action(("shift+tab",), "Previous pane", partial(general.next_pane, -1)),
        Action(("z",), "Zoom the pane", general.zoom, "zoom", hint_in=_TENSOR),
        Action(("y",), "Copy the node's name", general.copy_node_name),
        Action(("Y",), "Copy the value's name", general.copy_value_name),
        Action(("L",), "Reload the file", general.reload),
        Action(("T",), "Light or dark theme", general.toggle_theme),
        Action((":", "ctrl+p"), "Command palette", general.palette, "commands"),
        Action(("?",), "Help", general.toggle_help, "help"),
        Action(("q", "ctrl+q", "ctrl+c"), "Quit", general.leave_program, "quit"),
    ],
}
# fmt: on
