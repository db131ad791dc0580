"""The frames of sounds as samples of their own, each with the state that the model has by then."""

from collections.abc import Iterator
from dataclasses import replace

from onnx_inspect.inputs.data.dataset import Dataset, Record
from onnx_inspect.inputs.dimensions import Dimensions
from onnx_inspect.inputs.feed import feed_of
from onnx_inspect.inputs.streaming import carried, suggested_pairs
from onnx_inspect.model.revision import Revision
from onnx_inspect.run.job import Job, Options
from onnx_inspect.run.machine import run_job


def in_frames(data: Dataset, revision: Revision, options: Options) -> Dataset:
    """The same data if no sound in it is fed in frames."""
    count, findings = 0, dict.fromkeys(data.findings)
    for record in data:
        feed = feed_of(revision, record)
        count += len(feed.frames) if feed.frames else 1
        findings |= dict.fromkeys(feed.findings)
    if count == data.count:
        return data

    def read() -> Iterator[Record]:
        for record in data.read():
            prefix = "" if data.count == 1 else f"{record.label}, "
            yield from _frames(record, prefix, revision, options)

    return Dataset(count, read, findings=tuple(findings), noun="frame")


def _frames(record: Record, prefix: str, revision: Revision, options: Options) -> Iterator[Record]:
    feed, dimensions = feed_of(revision, record), Dimensions(revision)
    if not (frames := feed.frames):
        yield record
        return
    pairs = suggested_pairs(dimensions)
    values = {name: value for name, value in feed.values.items() if name not in feed.generated}
    for index, frame in enumerate(frames):
        values = {**values, frames.name: frame}
        request = replace(record.request, file=None, text=None, values=values)
        yield Record(prefix + frames.label(index), request)
        if not pairs:
            continue
        machine = run_job(Job(revision, {**feed.values, **values}, options), "Running")
        if machine.finished:  # Otherwise whoever runs this frame meets the failure too.
            values = values | carried(dimensions, pairs, machine.read_all(tuple(pairs)))
