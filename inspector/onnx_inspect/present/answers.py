"""A model's answers, and how they changed."""

from collections.abc import Iterator, Mapping, Sequence

from onnx_inspect.analysis.changed_answers import Changes
from onnx_inspect.analysis.top_answers import Answer, TopAnswers
from onnx_inspect.analysis.worst_samples import ComparedSamples
from onnx_inspect.present.blocks import Blocks, Heading, Line, Picture, Row, table
from onnx_inspect.text import counted, shape_text

_ROWS, _MOST_OUTPUTS = 5, 3


def describe_answers(answers: Mapping[str, TopAnswers]) -> Blocks:
    for name, found in list(answers.items())[:_MOST_OUTPUTS]:
        yield Heading(title_of(name, found))
        if found.is_boxes and found.picture is not None:
            yield Picture(found.picture, [box.box for box in found.top if box.box])
        if found.top:
            yield table(answer_rows(found), most=2 * _ROWS)
        elif not found.is_boxes:
            yield Line("none, since the scores are not finite", indent=2)
        if found.count > 1:
            yield Line(each_row(found, 16), indent=2)


def describe_samples(samples: Sequence[tuple[str, Mapping[str, TopAnswers]]]) -> Blocks:
    rows = [(label, "; ".join(map(in_short, found.values()))) for label, found in samples]
    yield Heading(f"Answers of the first {len(rows):,} runs")
    yield table(rows, most=2 * _ROWS)


def title_of(name: str, found: TopAnswers) -> str:
    if found.is_boxes:
        return f"{counted(len(found.top), 'box', 'boxes')} in {name}"
    place = shape_text(found.place) if found.count > 1 else ""
    return f"Top {'tokens' if found.is_tokens else 'answers'} of {name}{place}"


def answer_rows(found: TopAnswers) -> Iterator[Row]:
    for answer in found.top:
        label = called(answer, found) if answer.label is not None else ""
        cells = [f"{answer.score:6.1%}", str(answer.index), label]
        if answer.box:
            cells.append("({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*answer.box))
        yield Row(cells)


def called(answer: Answer | None, found: TopAnswers) -> str:
    """A token is in quotes, which show its spaces."""
    if answer is None or answer.label is None:
        return str(answer.index) if answer else "NaN"
    return repr(answer.label) if found.is_tokens else answer.label


def each_row(found: TopAnswers, most: int) -> str:
    words = [called(answer, found) for answer in found.rows[:most]]
    words += ["\N{HORIZONTAL ELLIPSIS}"] * (found.count > len(words))
    if found.is_tokens:
        return f"At each of {counted(found.count, 'position')}: {' '.join(words)}"
    return f"In each of {counted(found.count, 'row')}: {' | '.join(words)}"


def in_short(found: TopAnswers) -> str:
    if found.is_boxes:
        return counted(len(found.top), "box", "boxes")
    if not found.top:
        return "no answer"
    return f"{found.top[0].score:.1%} {called(found.top[0], found)}"


def with_changes(verdict: Line, changes: Changes, samples: ComparedSamples | None) -> Line:
    """The first line of a comparison, with the figures of the output that changed most."""
    over = f"over {counted(samples.count, samples.noun)}" if samples else ""
    worst = max(changes.values(), key=lambda c: (c.shift.confident, c.shift.changed), default="")
    figures = ", ".join(filter(None, (over, str(worst))))
    return Line(f"{verdict.text}; {figures}", verdict.style) if figures else verdict


def describe_changes(changes: Changes, samples: ComparedSamples | None) -> Blocks:
    if changes and (samples or len(changes) > 1):
        yield Heading("Answers")
        rows = (
            Row(
                (
                    name,
                    str(change),
                    f"{change.shift.confident:,}",
                    change.worst.label if change.worst else "",
                ),
                "fault" if change.shift.confident else "",
                change.worst,
            )
            for name, change in changes.items()
        )
        yield table(rows, ("output", "", "confident", "moved most" * bool(samples)), _ROWS)
    if samples:
        yield Heading(f"The worst {samples.noun} is {samples.worst.label}")
