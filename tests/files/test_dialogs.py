"""Paths and the files at them, on the screen."""

from onnx_inspect_tui.dialogs import words_of
from samples import sample
from terminal import opened


def test_words_keep_their_backslashes():
    typed = r"""cache=C:\new\trt "b=\\server\a b\" 'c d' #1"""
    assert words_of(typed) == [r"cache=C:\new\trt", "b=\\\\server\\a b\\", "c d", "#1"]


async def test_reduce_names_the_files_that_it_would_replace(tmp_path):
    (model := tmp_path / "model.onnx").write_text("mine")
    async with opened(sample("nan_in_norm")) as terminal:
        await terminal.answer(":", "reproduction", str(tmp_path))
        assert "model.onnx exists. Replace it?" in terminal.text
        await terminal.press("enter")
        assert model.read_text() == "mine"
        for answers in (["yes"], []):  # Its own result takes no asking.
            await terminal.answer(":", "reproduction", str(tmp_path), *answers)
            assert "OK: reduced" in terminal.text
