"""Listing what does not fit a target, and fitting it."""

from oracle import parse
from terminal import opened


async def test_a_target_is_listed_and_then_fitted(tmp_path):
    (path := tmp_path / "npu.json").write_text('{"operators": ["HardSigmoid", "Mul"]}')
    model = parse("g (float[3] x) => (float[3] y) { [act] y = HardSwish(x) }")
    async with opened(model) as terminal:
        await terminal.answer(":", "does not fit", str(path))
        assert "does not list HardSwish: act" in terminal.text
        await terminal.press("r")
        for _ in range(60):
            if "▸ target" in "".join(terminal.lines):
                break
            await terminal.press("down")
        await terminal.click("▸ target")
        await terminal.answer("enter", str(path))
        assert [node.op for node in terminal.session.revision.nodes()] == ["HardSigmoid", "Mul"]
