"""The table of actions, and what the manual and the help say of it."""

import re
from collections import Counter

import onnx_inspect
from onnx_inspect_tui.actions import GROUPS
from onnx_inspect_tui.panes.graph import MARKS
from onnx_inspect_tui.panes.help import HelpPane
from onnx_inspect_tui.state import State
from samples import ROOT, SAMPLES

MANUAL = (ROOT / "docs" / "screen.md").read_text(encoding="utf-8")


def test_the_keys_in_the_manual_exist():
    cells = re.findall(r"^\| (`.*?) \|", MANUAL, re.M)
    named = {key for cell in cells for key in re.findall(r"`(.+?)`", cell)}
    keys = {key for group in GROUPS.values() for action in group for key in action.key_names}
    assert named
    assert named <= keys


def test_the_help_has_every_action_and_mark():
    pane = HelpPane(State(onnx_inspect.open(SAMPLES / "conv_net.onnx")), GROUPS)
    text = "\n".join(str(line.text) for line in pane.write())
    titles = [action.title for group in GROUPS.values() for action in group]
    assert [words for words in [*titles, *MARKS.values()] if words not in text] == []


def test_no_key_has_two_meanings_in_one_pane():
    uses = Counter((key, a.only_in) for group in GROUPS.values() for a in group for key in a.keys)
    assert [use for use, count in uses.items() if count > 1] == []
