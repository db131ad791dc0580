"""An output as its answers: the best classes or tokens, or boxes over their picture."""

from rich.text import Text

from onnx_inspect.api.answering import TopAnswers
from onnx_inspect.present.answers import answer_rows, each_row, title_of
from onnx_inspect.present.blocks import Picture
from onnx_inspect.present.picture import pixels_of
from onnx_inspect_tui.style import fit, styled, wrapped
from onnx_inspect_tui.tensor.heatmap import cells

_MOST_BOXES = 5  # In the list beside a picture.


def picture_lines(picture: Picture, width: int, height: int) -> list[Text]:
    return cells(pixels_of(picture, 2 * height, width))


def answer_lines(name: str, found: TopAnswers, width: int, height: int) -> list[Text]:
    rows = [
        f"{score} {index:>6}  {' '.join(rest)}"
        for score, index, *rest in (r.cells for r in answer_rows(found))
    ]
    lines = [
        styled((fit(title_of(name, found), width), "muted")),
        *(styled(fit(row, width)) for row in rows),
    ]
    if found.picture is not None:
        lines = lines[: 1 + min(_MOST_BOXES, height // 4)]
        picture = Picture(found.picture, [box.box for box in found.top if box.box])
        return lines + picture_lines(picture, width, max(height - len(lines), 1))
    if found.count > 1:
        lines += wrapped(styled(each_row(found, len(found.rows))), width)
    return lines
