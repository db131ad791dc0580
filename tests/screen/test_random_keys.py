"""Whatever is typed, the debugger stays open and meets no error of its own."""

import random
import shutil

import pytest

from onnx_inspect.analysis.architecture import modules
from onnx_inspect_tui.actions import GROUPS
from onnx_inspect_tui.graph import outline
from samples import sample
from terminal import NARROW, WIDE, opened

ACTIONS = [action for group in GROUPS.values() for action in group]
KEYS = [key for action in ACTIONS for key in action.keys[:1]]
COMMON = ["down", "down", "up", "enter", "enter", "escape", "tab", "right", "n", "s"]
# None of these is a path outside the test's folder.
ANSWERS = ["", "", "0", "-1", "1 0", "2x3", "_ * 2", "_[0]", "[1,[2]]", "::2", "x+", "'", "`", "np"]


async def type_at_random(terminal, seed, count):
    dice = random.Random(seed)
    for _ in range(count):
        if terminal.app.screen is not terminal.workspace:
            moves = ["down"] * dice.choice([0, 0, 1, 2, 5])
            keys = [*moves, *dice.choice(ANSWERS), dice.choice(["enter", "enter", "escape"])]
            if dice.random() < 0.3:
                keys = [*moves, "enter"]
        elif dice.random() < 0.05:
            keys = [":", *dice.choice([a.title for a in ACTIONS if not a.keys]), "enter"]
        else:
            keys = [dice.choice(dice.choice([KEYS, KEYS, COMMON]))]
        terminal.send(*keys)
        await terminal.settle(rounds=1)


@pytest.mark.parametrize(
    ("name", "size", "seed"),
    [("control_flow", WIDE, 0), ("baked_length", NARROW, 1), ("unsorted", (30, 8), 2)],
)
async def test_random_keys_meet_no_bug(name, size, seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with opened(shutil.copy(sample(name), tmp_path), size=size) as terminal:
        await type_at_random(terminal, seed, 150)
        await terminal.settle()
        assert terminal.app.return_code is None
        assert not terminal.bugs


async def test_random_keys_meet_no_bug_in_a_folded_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(outline, "LARGE", 0)
    monkeypatch.setattr(modules, "LARGE", 0)
    keys = [*"nnnspK+-.#<ad", "left", "left", "right", "right", "up", "down", "down", "escape"]
    async with opened(shutil.copy(sample("transformer_block"), tmp_path)) as terminal:
        await terminal.press("-")
        for key in random.Random(0).choices(keys, k=120):
            await terminal.press(key, *["escape"] * (key == "<"))
            assert terminal.workspace.graph.current
