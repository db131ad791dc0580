"""The table of actions, and the manual's copy of it."""

from collections import Counter

from onnx_inspect_tui.actions import GROUPS
from onnx_inspect_tui.panes.graph import MARKS
from samples import ROOT

MANUAL = (ROOT / "docs" / "screen.md").read_text(encoding="utf-8")


def key_tables():
    lines = []
    for group, actions in GROUPS.items():
        lines += ["", f"### {group}", "", "| key | action |", "|---|---|"]
        for action in actions:
            keys = " ".join(f"`{key}`" for key in action.key_names) or "in `:`"
            lines.append(f"| {keys} | {action.title} |")
    return "\n".join(lines) + "\n"


def test_the_manual_ends_with_every_key():
    assert MANUAL[MANUAL.index("\n### ") :] == key_tables()


def test_the_manual_has_every_mark():
    assert [mark for mark, words in MARKS.items() if f"| `{mark}` | {words} |" not in MANUAL] == []


def test_no_key_has_two_meanings_in_one_pane():
    uses = Counter((key, a.only_in) for group in GROUPS.values() for a in group for key in a.keys)
    assert [use for use, count in uses.items() if count > 1] == []
