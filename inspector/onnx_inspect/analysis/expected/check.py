"""Judging saved arrays against a run, and finding the earliest that differs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from onnx_inspect.analysis.expected.frozen import with_frozen_size
from onnx_inspect.analysis.expected.messages import (
    mismatch,
    unchecked_outputs,
    warnings,
)
from onnx_inspect.analysis.expected.pairing import UNRELATED, Pair, Pairing, squeezed
from onnx_inspect.analysis.expected.report import ArrayStatus, ExpectedReport, SavedArray
from onnx_inspect.analysis.expected.results import is_called_a_result, is_returned
from onnx_inspect.analysis.expected.trees import with_rows
from onnx_inspect.analysis.recording import RecordedValue, Recording, ancestry
from onnx_inspect.errors import InspectError
from onnx_inspect.numerics.policy import (
    MODEL,
    Tolerance,
)
from onnx_inspect.progress import tick
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import Cell
from onnx_inspect.tensors.similarity import is_distinctive
from onnx_inspect.tensors.values import Value, is_numbers
from onnx_inspect.text import listed

# With nothing but its elements to go by, an array agrees with no value farther away than this.
_CLOSE = 0.05


def check(
    job: Job, saved: Mapping[str, Value], tolerance: Tolerance, generated: Sequence[str] = ()
) -> ExpectedReport:
    """A run that fails is checked as far as it got. `generated` names the guessed inputs."""
    run = Recording.of(job)
    matching = _Matching(run, saved, tolerance)
    arrays = matching.arrays()
    differing = [array for array in arrays if array.status == "differs"]
    if matching.has_modules:  # An array that only its shape places may be of a fused module.
        differing.sort(key=lambda array: array.matched_by == "shape")
    is_checked = any(array.status != "unmatched" for array in arrays)
    if generated and not run.failure and (differing or not is_checked):
        raise InspectError(
            "the saved values cannot be checked on generated inputs; give the "
            f"{listed((repr(name) for name in generated), 3)} that they were computed from, with "
            "--inputs FILE.npz"
        )
    if not is_checked and not run.failure:
        raise InspectError(
            f"no saved array ({listed(map(repr, saved), 3)}) matches a value of the model by name, "
            f"module path, or shape and value; its outputs are "
            f"{listed(map(repr, job.revision.graph.output_names), 3)}"
        )
    found = warnings(arrays, matching.ambiguous())
    unchecked = None
    if not differing and (run.failure or not matching.checks_an_output(arrays)):
        unchecked = unchecked_outputs(job.revision.graph.output_names, bool(run.failure))
    elif not differing and (open_ends := matching.outputs_past_a_match()):
        unchecked = unchecked_outputs(open_ends, has_failed=False)
    if differing and not generated:
        pair = matching.pairs[differing[0].name]
        finding = mismatch(differing, pair.place, matching.cleared, arrays)
        agrees = partial(matching.agrees_in, differing[0].name)
        finding = with_frozen_size(finding, run, pair, agrees)
        found.insert(0, with_rows(finding, run, pair))
    return ExpectedReport(tuple(found), tuple(arrays), unchecked=unchecked)


class _Matching:
    """Settles the arrays that agree first, since they tell where the others cannot be."""

    def __init__(self, run: Recording, saved: Mapping[str, Value], tolerance: Tolerance) -> None:
        self.run, self.saved = run, saved
        self.policy = tolerance.instead_of(MODEL)
        self.pairing = Pairing(run, saved, self.policy)
        self.outputs = list(self.pairing.outputs.values())
        self.pairs: dict[str, Pair] = {}
        self.remarks: dict[str, str] = {}
        self.named: dict[str, list[Pair]] = {}
        for done, name in enumerate(saved):
            tick("Matching by name", done, len(saved))
            self.named[name] = self.pairing.by_name(name)
        self.has_modules = any(p.how == "module" for pairs in self.named.values() for p in pairs)
        self.alike: dict[str, list[Pair]] = {}
        for done, name in enumerate(saved):
            tick("Matching by value", done, len(saved))
            self._propose(name)
        best = (pairs[0] for pairs in (*self.named.values(), *self.alike.values()) if pairs)
        self.noise = run.noise(
            (pair.place for pair in best if pair.agreement.differs), foreign=True
        )
        self.agreed: set[str] = set()
        self.cleared: set[Cell] = set()  # What went into a value that agrees.
        self._agree(saved, self.named)
        self._agree((name for name in saved if not self.named[name]), self.alike)
        self.fused = {name: why for name in saved if (why := self._why_fused(name))}
        self.named |= {name: [] for name in self.fused}
        self._agree(self.fused, self.alike)
        self._settle_the_rest()

    def _propose(self, name: str) -> None:
        named = self.named[name]
        if named and (named[0].distance < named[0].rounding or not self._may_be_module(name)):
            return
        if self.run.failure and (
            name in self.run.job.revision.graph.producers or is_returned(name)
        ):
            return
        if is_called_a_result(name) and not named and not self.has_modules:
            pairs = self.pairing.among(self.outputs, "value", name)
            self.alike[name] = [pair for pair in pairs if pair.distance < UNRELATED]
        elif _is_varied(self.saved[name]):
            self.alike[name] = [p for p in self.pairing.by_value(name) if p.distance < UNRELATED]
        elif not named:
            pairs = self.pairing.among(self.outputs, "value", name)
            equal = [pair for pair in pairs if pair.difference.is_zero]
            if equal or len(self.saved) == 1:
                self.alike[name] = equal

    def _agree(self, names: Iterable[str], proposals: Mapping[str, list[Pair]]) -> None:
        for name in names:
            for pair in proposals.get(name, [])[:1]:
                if self._agrees(name, pair):
                    self.pairs[name] = pair
                    self.agreed.add(name)
                    self.remarks.pop(name, None)
                    if is_distinctive(pair.saved):
                        self.cleared |= ancestry([pair.place.cell], self.cleared)

    def _agrees(self, name: str, pair: Pair) -> bool:
        if pair.how == "value" and pair.distance > _CLOSE:
            return False
        found, place = pair.agreement, pair.place
        if found.differs and place.is_main:
            found = self.pairing.judge(place, pair.saved, self.noise.of(place.name))
        if found.differs and found.detail:
            self.remarks[name] = found.detail
        return not found.differs

    def _why_fused(self, name: str) -> str | None:
        """An exporter folds a BatchNorm into its Conv, whose own result is then in no value."""
        pairs = self.named[name]
        if name in self.agreed or not pairs or not self._may_be_module(name):
            return None
        if self.pairing.modules.is_folded(name):
            return "the exporter folded other weights into this Conv"
        self.named[name] = left = [pair for pair in pairs if pair.place.cell not in self.cleared]
        if not left or (pairs[0].distance < UNRELATED and pairs[0] is not left[0]):
            return "probably fused away: later values agree"
        return None

    def _may_be_module(self, name: str) -> bool:
        """A module that left no node may share its name with another's value, such as "dropout"."""
        pair = self.named[name][0]
        is_inner = pair.place.step and pair.place not in self.outputs
        return pair.how == "module" or bool(is_inner and self.has_modules and name.isidentifier())

    def _settle_the_rest(self) -> None:
        rest = [name for name in self.saved if name not in self.agreed and name not in self.fused]
        self.pairs |= {name: self.named[name][0] for name in rest if self.named[name]}
        taken = self.cleared | {self.pairs[name].place.cell for name in self.agreed}
        rest = [name for name in rest if name not in self.pairs and name in self.alike]
        for name in rest:
            closest = self.alike[name][:1]
            if closest and closest[0].place.cell not in taken and closest[0].place.step:
                self.pairs[name] = replace(closest[0], how="likeness")
        taken |= {pair.place.cell for pair in self.pairs.values()}
        self._by_shape([name for name in rest if name not in self.pairs], taken)

    def _by_shape(self, names: list[str], taken: set[Cell]) -> None:
        """In order, where as many arrays as outputs are left with some sizes. Or one of each."""
        names = [name for name in names if name not in self.remarks and not self.alike[name]]
        arrays: defaultdict[tuple[int, ...], list[str]] = defaultdict(list)
        places: defaultdict[tuple[int, ...], list[RecordedValue]] = defaultdict(list)
        for name in names:
            arrays[_sizes(self.saved[name])].append(name)
        for place, value in self.run.values() if names else ():
            if place.step and place.cell not in taken:
                places[_sizes(value)].append(place)
        for sizes, group in arrays.items():
            outputs = [place for place in self.outputs if place in places[sizes]]
            left = outputs or places[sizes]
            if len(left) == len(group) and (outputs or len(left) == 1):
                for name, place in zip(group, left, strict=True):
                    if pairs := self.pairing.among([place], "shape", name):
                        self.pairs[name] = pairs[0]
                        if pairs[0].without_padding:  # So its elements could not lead to it.
                            self._agree([name], {name: pairs})

    def agrees_in(self, name: str, other: Recording) -> bool:
        """Whether an array agrees with its value in a run of the model that was changed."""
        pair = self.pairs[name]
        places = [other.main[pair.place.name]] if pair.place.name in other.main else []
        pairs = Pairing(other, self.saved, self.policy).among(places, pair.how, name)
        return any(not each.agreement.differs for each in pairs)

    def checks_an_output(self, arrays: Sequence[SavedArray]) -> bool:
        names = {*self.pairing.outputs, *(place.name for place in self.outputs)}
        return any(array.status == "agrees" and array.value in names for array in arrays)

    def outputs_past_a_match(self) -> list[str]:
        """Outputs without an array, though one of their shape agrees with a value before them."""
        paired = {pair.place for pair in self.pairs.values()}
        inner = {p.place.cell for p in self.pairs.values() if p.how == "value"}
        inner -= {place.cell for place in self.outputs}
        return [
            name
            for name, place in self.pairing.outputs.items()
            if inner and not self.has_modules and place not in paired
            if any(cell.shape == place.cell.shape for cell in inner & ancestry([place.cell]))
        ]

    def arrays(self) -> list[SavedArray]:
        run = self.run
        drawn = run.drawn_by(step for step in run.machine.tape if step.is_random)
        matched = sorted(self.pairs.items(), key=lambda item: item[1].place.time)
        arrays = []
        for name, pair in matched:
            status: ArrayStatus = "agrees" if name in self.agreed else "differs"
            if status == "differs" and pair.place.cell in drawn and not pair.difference.clash:
                status = "random"
            node = pair.place.step.node if pair.place.step else None
            arrays.append(
                SavedArray(
                    name,
                    status,
                    pair.place.name,
                    node.label if node else None,
                    pair.how,
                    pair.layout,
                    pair.difference,
                    self.remarks.get(name),
                    pair.without_padding,
                    node.id if node else None,
                    pair.whole,
                    pair.place.step.scope.path if pair.place.step else (),
                )
            )
        unmatched = (name for name in self.saved if name not in self.pairs)
        return arrays + [SavedArray(n, "unmatched", remark=self._why(n)) for n in unmatched]

    def _why(self, name: str) -> str:
        if why := self.fused.get(name) or self.remarks.get(name):
            return why
        if self.run.failure:
            return "the run failed before any value matched it"
        if name not in self.alike:
            return "its name is unknown, and its elements too plain"
        return "no value has its name or its elements"

    def ambiguous(self) -> list[str]:
        """Outputs that agree only when transposed, though their shape fits as it is."""
        return [
            name
            for name, pair in self.pairs.items()
            if name in self.agreed and pair.layout and pair.place in self.outputs
            if np.shape(pair.saved) == np.shape(self.saved[name])  # type: ignore[arg-type]
        ]


def _is_varied(value: Value) -> bool:
    """Zeros, ones and masks would match some value by chance."""
    return is_distinctive(value) or (is_numbers(value) and len(np.unique(value)) > 2)


def _sizes(value: Value) -> tuple[int, ...]:
    return tuple(sorted(squeezed(value))) if isinstance(value, np.ndarray) else (0,)
