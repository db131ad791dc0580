"""Finding the preprocessing of an image with which the saved values agree."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from onnx_inspect.analysis.expected.report import ExpectedReport
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding
from onnx_inspect.inputs.feed import Feed
from onnx_inspect.inputs.given import read_given
from onnx_inspect.inputs.request import ImageOptions, InputRequest
from onnx_inspect.progress import shown_as
from onnx_inspect.run.job import Job
from onnx_inspect.run.machine import run_job
from onnx_inspect.run.tape import Step
from onnx_inspect.shell import command
from onnx_inspect.tensors.values import Value, is_numbers

Change = Mapping[str, Any]  # Of fields of the options.

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_RANGES = [
    (None, *_IMAGENET),
    (None, (0.0,), (1.0,)),
    (1.0, (0.0,), (1.0,)),
    (None, (0.5,), (0.5,)),
    (None, *_CLIP),
]
_COLOURS: list[Change] = [
    *(
        {"channels": channels, "scale": scale, "mean": mean, "std": std}
        for channels in ("rgb", "bgr")
        for scale, mean, std in _RANGES
    ),
    {"channels": "bgr", "scale": None, "mean": _IMAGENET[0][::-1], "std": _IMAGENET[1][::-1]},
    {"channels": "bgr", "scale": 1.0, "mean": (103.939, 116.779, 123.68), "std": (1.0,)},  # Caffe.
    {"channels": "rgb", "scale": 1.0, "mean": (123.68, 116.779, 103.939), "std": (1.0,)},
    {"channels": "rgb", "scale": None, "mean": (0.1307,), "std": (0.3081,)},  # MNIST.
]
_CROPPED_SHARES = (224 / 256, 224 / 232, 0.9, 0.95)
_FILTERS: list[Change] = [{"filter": name} for name in ("bilinear", "bicubic", "nearest")]
# A wrong crop blurs which colours are right, so the best few are each tried with every fit.
_COLOURS_KEPT = 3
_SAME = 1e-4  # So near that no other guess is worth a run.
_MUCH_NEARER = 10


def with_preprocessing(
    report: ExpectedReport,
    job: Job,
    feed: Feed,
    request: InputRequest,
    saved: Mapping[str, Value],
    check: Callable[[Job], ExpectedReport],
) -> ExpectedReport:
    """If another preprocessing agrees, the mismatch is put down to that and not to a node."""
    first = next(iter(report.having("differs")), None)
    if not (feed.images and report.faults and first and first.value):
        return report
    search = _Search(job, feed, request, first.value, saved[first.name], bool(first.layout))
    if (best := search.best()) == request.image:
        return report
    fault, *others = report.findings
    options = command(*_as_options(best)) or "no --image option"
    again = check(search.job_with(best))
    if not again.faults and not again.unchecked:
        fault = Finding(
            "mismatch",
            fault.message,
            causes=tuple(feed.images),
            explanation="the image was prepared in another way for the saved values",
            advice=f"they agree with {options}",
        )
    elif search.distance(best) * _MUCH_NEARER < search.distance(request.image):
        nearer = f"the image may have been prepared in another way; it comes nearest with {options}"
        fault = replace(fault, advice=nearer)
    return replace(report, findings=(fault, *others))


class _Search:
    """Goes by the distance at one saved array. Whether the nearest agrees is for the judge."""

    def __init__(
        self, job: Job, feed: Feed, request: InputRequest, name: str, saved: Value, is_moved: bool
    ) -> None:
        self._job, self._feed, self._request = job, feed, request
        self._name, self._saved, self._is_moved = name, saved, is_moved
        self._by_options: dict[ImageOptions, float] = {}
        self._by_pixels: dict[int, float] = {}

    def best(self) -> ImageOptions:
        start = self._request.image
        self.distance(start)
        for coloured in self._ranked(start, _COLOURS)[:_COLOURS_KEPT]:
            self._ranked(coloured, list(self._fits()))
        for changes in (_FILTERS, _COLOURS, list(self._fits()), _FILTERS):
            self._ranked(self._nearest, changes)
        return self._nearest

    @property
    def _nearest(self) -> ImageOptions:
        return min(self._by_options, key=self.distance)

    def _ranked(self, options: ImageOptions, changes: list[Change]) -> list[ImageOptions]:
        tried = []
        for change in changes:
            if self.distance(self._nearest) > _SAME:
                tried.append(changed := replace(options, **change))
                self.distance(changed)
        return sorted(tried, key=self.distance)

    def _fits(self) -> Iterator[Change]:
        shape = np.shape(np.asarray(self._job.inputs[next(iter(self._feed.images))]))
        side = min((size for size in shape[-3:] if size > 4), default=1)
        plain = {"resize": None, "pad": ImageOptions().pad}
        yield from (plain | {"fit": fit} for fit in ("stretch", "crop", "letterbox"))
        yield plain | {"fit": "letterbox", "pad": 0}
        for share in _CROPPED_SHARES:
            yield plain | {"fit": "crop", "resize": int(side / share + 1e-9)}

    def job_with(self, options: ImageOptions) -> Job:
        request = InputRequest(
            None, self._feed.images, self._request.dims, self._request.shapes, image=options
        )
        images = read_given(self._job.revision.graph, request).values
        return replace(self._job, inputs={**self._job.inputs, **images})

    def distance(self, options: ImageOptions) -> float:
        if options not in self._by_options:
            self._by_options[options] = math.inf
            with suppress(InspectError):  # As for three means and a grey image.
                job = self.job_with(options)
                pixels = hash(tuple(np.asarray(job.inputs[n]).tobytes() for n in self._feed.images))
                if pixels not in self._by_pixels:
                    with shown_as("Trying other preprocessing", len(self._by_pixels), None):
                        self._by_pixels[pixels] = self._gap(self._value_in(job))
                self._by_options[options] = self._by_pixels[pixels]
        return self._by_options[options]

    def _value_in(self, job: Job) -> Value:
        found = {name: value for name, value in job.inputs.items() if name == self._name}

        def keep(step: Step, name: str, value: Value) -> None:
            if name == self._name:
                found.setdefault(name, value)

        if not found:
            run_job(job, "Running", on_result=keep)
        return found.get(self._name)

    @np.errstate(all="ignore")
    def _gap(self, value: Value) -> float:
        saved = self._saved
        if not is_numbers(value) or not is_numbers(saved) or value.size != saved.size:
            return math.inf
        ours, theirs = (tensor.astype(np.float64).ravel() for tensor in (value, saved))
        if self._is_moved:
            ours, theirs = np.sort(ours), np.sort(theirs)
        gap = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
        return math.inf if math.isnan(gap) else gap


def _as_options(options: ImageOptions) -> Iterator[str]:
    default = vars(ImageOptions())
    for name, value in vars(options).items():
        if value != default[name]:
            parts = value if isinstance(value, tuple) else (value,)
            words = (f"{part:.9g}" if isinstance(part, float) else str(part) for part in parts)
            yield from (f"--image-{name}", ("x" if name == "size" else ",").join(words))
