"""Two models on one set of inputs: whether their outputs agree, and where those part."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from onnx_inspect.analysis.changed_answers import Changes, changed_answers
from onnx_inspect.analysis.padding import Padding
from onnx_inspect.analysis.recording import Recording
from onnx_inspect.analysis.two_models.diff import ModelDiff
from onnx_inspect.analysis.two_models.divergence import GROSS, Divergence, fused_alone, fused_text
from onnx_inspect.analysis.two_models.layer_losses import LayerLosses, worth_keeping
from onnx_inspect.analysis.two_models.near_ties import tipped
from onnx_inspect.analysis.two_models.paired_run import PairedRun
from onnx_inspect.analysis.two_models.report import LayerLoss, ModelsReport, OutputPair
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Reason, Severity, in_brief
from onnx_inspect.inputs.answers.reader import AnswerReader
from onnx_inspect.model.graph import Node
from onnx_inspect.numerics.judge import judge
from onnx_inspect.numerics.policy import (
    LOWER_PRECISION,
    MODEL,
    Tolerance,
)
from onnx_inspect.ops.precision import lower_precision, precisions_of
from onnx_inspect.ops.traits import CONVERSIONS
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import Step
from onnx_inspect.tensors.difference import difference
from onnx_inspect.tensors.values import Values, is_numbers
from onnx_inspect.text import listed


class Runs:
    """`inputs` and `outputs` lead from the second model's names to the first's."""

    def __init__(
        self,
        first: Job,
        second: Job,
        diff: ModelDiff,
        inputs: Mapping[str, str],
        outputs: Mapping[str, str],
        tolerance: Tolerance,
        reader: AnswerReader,
        without_padding: bool = False,
    ) -> None:
        self.padding = Padding(first) if without_padding else None
        self.diff, self.tolerance = diff, tolerance
        self.inputs, self.outputs = inputs, outputs
        self.first = Recording.of(first)
        self.paired = PairedRun(self.first, second, diff.partners)
        self.second = Recording(self.paired.machine)
        self.precision = lower_precision(first.revision, second.revision)
        self.is_first_coarse = self.precision in precisions_of(first.revision)
        self.policy = tolerance.instead_of(
            LOWER_PRECISION[self.precision] if self.precision else MODEL
        )
        self.precise, self.coarse = self.first, self.second
        self._pairs = [(twin, name) for name, twin in outputs.items()]  # The precise name first.
        if self.is_first_coarse:
            self.precise, self.coarse, self._pairs = self.second, self.first, [*outputs.items()]
        main = self.precise.main
        self.noise = self.precise.noise(
            (main[name] for name, _ in self._pairs if name in main), foreign=bool(self.precision)
        )
        self.reader = replace(reader, revision=self.precise.job.revision)
        self.blank: list[str] = []

    @property
    def has_failed(self) -> bool:
        return bool(self.first.failure or self.second.failure)

    @cached_property
    def values(self) -> tuple[Values, Values]:
        """The precise model's outputs and the other's, by the former's names."""
        precise, coarse = self.precise, self.coarse
        return (
            {name: precise.read(precise.main[name]) for name, _ in self._pairs},
            {name: coarse.read(coarse.main[twin]) for name, twin in self._pairs},
        )

    @cached_property
    def answers(self) -> Changes:
        """By the first model's names."""
        drawn = {self.outputs[name] for name in self._random_outputs()}
        changes = changed_answers(self.reader, self.precise.job, *self.values)
        named = {self._first_name(name): change for name, change in changes.items()}
        return {name: change for name, change in named.items() if name not in drawn}

    @cached_property
    def by_channel(self) -> set[int]:
        """The sizes of the outputs that have lost a channel."""
        return {pair.difference.size for pair in self._judged_outputs if pair.lost}

    def layer_losses(self, keeps_results: bool = False) -> LayerLosses:
        return LayerLosses(self.precise, self.coarse, self._from_coarse, keeps_results)

    def report(
        self, layers: list[LayerLoss] | None = None, answers: Changes | None = None
    ) -> ModelsReport:
        """`layers` and `answers` are those of many samples, in place of these runs' own."""
        if failure := self._failure():
            why = "no value was compared, since a model cannot run"
            return ModelsReport((failure,), unchecked=None if failure.is_fault else why)
        pairs, answers = self._judged_outputs, answers or self.answers
        report = self._rank(pairs, layers, answers) if self.precision else self._locate(pairs)
        drawn = [pair.name for pair in pairs if pair.status == "random"]
        unchecked = {
            "the models draw random numbers in different nodes": drawn,
            "both models give nothing, or only NaN, on these inputs": self.blank,
        }
        warnings = (
            Finding("suspicious", f"{listed(map(repr, names), 4)} went unchecked: {why}", "warning")
            for why, names in unchecked.items()
            if names
        )
        if len({*drawn, *self.blank}) == len(pairs):
            report = replace(report, unchecked="no output could be compared")
        return replace(report, findings=(*report.findings, *warnings), answers=answers)

    def _first_name(self, precise_name: str) -> str:
        return self.outputs[precise_name] if self.is_first_coarse else precise_name

    @cached_property
    def _from_coarse(self) -> ModelDiff:
        if not self.is_first_coarse:
            return self.diff
        inputs = {first: second for second, first in self.inputs.items()}
        return ModelDiff(self.precise.job.revision, self.coarse.job.revision, inputs)

    @cached_property
    def _judged_outputs(self) -> list[OutputPair]:
        random = self._random_outputs()
        pairs = [self._judged(name, name in random) for name in self.outputs]
        if not self.precision or not (differing := _differing(pairs)):
            return pairs
        ties = set(map(self._first_name, tipped(self.answers, *self.values, self.policy)))
        return [
            replace(p, status="rounding", lost=None, small=None)
            if p in differing and p.name in ties
            else p
            for p in pairs
        ]

    def _failure(self) -> Finding | None:
        """A model that fails differs from one that runs. Other failures leave the values open."""
        runs = {"first": self.first, "second": self.second}
        failed = {which: run.failure.findings[0] for which, run in runs.items() if run.failure}
        if len(failed) == 2 or any(finding.kind == "unsupported" for finding in failed.values()):
            reasons = (f"the {w} fails at {in_brief(f)}" for w, f in failed.items())
            message = f"the models' values cannot be compared; {'; '.join(reasons)}"
            kind = next(iter(failed.values())).kind
            return Finding(kind, message, "warning", advice="onnx-inspect run explains why")
        for which, finding in failed.items():
            return replace(
                finding,
                kind="mismatch",
                message=f"only the {which} model fails on these inputs: {finding.message}",
                advice=f"onnx-inspect run on the {which} model explains why",
                node_id=finding.node_id if which == "first" else None,
            )
        for which, run in runs.items():
            if lacking := [n for n in run.job.revision.graph.output_names if n not in run.main]:
                raise InspectError(f"nothing defines the {which} model's output '{lacking[0]}'")
        return None

    def _random_outputs(self) -> set[str]:
        """If only one model draws where the other does not, that is a true difference."""
        drawing = [step for step in self.second.machine.tape if step.is_random]
        followed = {step: self.paired.partner_steps.get(step) for step in drawing}
        same: dict[Step, Step] = {s: c for s, c in followed.items() if c and c.node.op == s.node.op}
        theirs = [step for step in drawing if step not in same or not same[step].is_random]
        ours = {step for step in self.first.machine.tape if step.is_random} - set(same.values())
        drawn, drawn_first = self.second.drawn_by(theirs), self.first.drawn_by(ours)
        return {
            name
            for name, twin in self.outputs.items()
            if self.second.main[name].cell in drawn and self.first.main[twin].cell in drawn_first
        }

    def _judged(self, name: str, is_random: bool = False, floor: bool = False) -> OutputPair:
        """The noise floor counts only with `floor`."""
        twin = self.outputs[name]
        first, second = (
            self.first.read(self.first.main[twin]),
            self.second.read(self.second.main[name]),
        )
        if self.padding and is_numbers(first) and is_numbers(second):
            real = self.padding.left_out(second, first, self.first.main[twin].cell)
            second = second if real is None else real
        if is_random and not (apart := difference(first, second, same_type=False)).clash:
            return OutputPair(twin, name, "equal" if apart.is_zero else "random", apart)
        policy = self.policy if floor else replace(self.policy, allows_floor=False)
        if self.is_first_coarse:
            found = judge(second, first, policy, self.noise.of(name), same_type=False).swapped()
        else:
            found = judge(first, second, policy, self.noise.of(twin), same_type=False)
        if found.status == "unchecked" and isinstance(first, np.ndarray):
            self.blank.append(twin)
        pair = OutputPair(
            twin, name, "equal", found.difference, found.noise, found.lost, found.small
        )
        if found.status == "rounding":
            return replace(pair, status="tolerated" if self.tolerance.is_given else "rounding")
        return replace(pair, status="differs") if found.differs else pair

    def _locate(self, pairs: list[OutputPair]) -> ModelsReport:
        if not (differing := _differing(pairs)):
            return ModelsReport((), outputs=tuple(pairs))
        divergence = Divergence(self.first, self.second.job, self.diff)
        seen = divergence.first({pair.other: pair.name for pair in differing})
        # A quantized model's noise floor is so high that it would excuse a wrong weight.
        if self.policy.allows_floor and not (seen and seen.is_gross):
            pairs = [self._judged(p.other, floor=True) if p in differing else p for p in pairs]
            if not (differing := _differing(pairs)):
                return ModelsReport((), outputs=tuple(pairs))
            seen = divergence.first({pair.other: pair.name for pair in differing})
        consequence = _consequence(differing)
        found = divergence.finding(seen, consequence) if seen else Finding("mismatch", consequence)
        return ModelsReport((found,), outputs=tuple(pairs))

    def _rank(
        self, pairs: list[OutputPair], layers: list[LayerLoss] | None, answers: Changes
    ) -> ModelsReport:
        if layers is None:
            layers = self.layer_losses().ranked(self.by_channel)
        nodes = {node.label: node for node in self.precise.job.revision.graph.nodes}
        worst = [nodes[layer.node] for layer in worth_keeping(layers)]
        losses = self._losses(_differing(pairs), answers)
        return ModelsReport(
            tuple(self._blamed(finding, layers, nodes) for finding in losses),
            outputs=tuple(pairs),
            precision=self.precision,
            layers=tuple(layers),
            keep_float32=tuple(node.name for node in worst if node.name),
        )

    def _losses(self, differing: list[OutputPair], answers: Changes) -> list[Finding]:
        """Changed answers say more than the difference behind them, and so take its place."""
        changed = [c.confident_text(name) for name, c in answers.items() if c.shift.confident]
        said = f"rounding to {self.precision} changes {listed(changed, 2)}"
        found = []
        if changed:
            severity: Severity = "warning" if self.tolerance.is_given else "fault"
            found.append(Finding("mismatch", said, severity, reason=Reason("changed answers")))
        if differing and (not changed or self.tolerance.is_given or differing[0].lost):
            message = _consequence(differing)
            if not differing[0].lost:
                message += f": {differing[0].small or differing[0].difference}"
            found.insert(0, Finding("mismatch", message, reason=Reason("lost precision")))
        return found

    def _blamed(
        self, finding: Finding, layers: list[LayerLoss], nodes: Mapping[str, Node]
    ) -> Finding:
        if not layers:
            return finding
        worst, node = layers[0], nodes[layers[0].node]
        amount = "it overflows" if np.isinf(worst.error) else f"{worst.error:.1%} of its value"
        advice = None
        if harmed := [w for w in self._from_coarse.weights_of.get(node.id, ()) if not w.retyped]:
            amount += f"; '{harmed[0].name}' {harmed[0].message}"
            advice = (
                "this weight is more than rounded; if it is too large for the type, fold or "
                "rescale it before converting (onnx-inspect rewrite folds BatchNormalization)"
            )
        does = "moves the answers most" if worst.effect else "loses most"
        blamed = replace(
            finding,
            node=worst.node,
            op=worst.op,
            causes=tuple(layer.node for layer in layers[:3]),
            explanation=f"this node {does} in {self.precision}: {amount}",
            advice=advice,
            node_id=None if self.is_first_coarse else node.id,
        )
        return self._with_other_change(blamed, node, worst.error)

    def _with_other_change(self, finding: Finding, node: Node, error: float) -> Finding:
        """A node may differ in more than its precision, and then float32 would not help."""
        states_type = node.op in CONVERSIONS or node.op == "ConstantOfShape"
        if states_type or not GROSS < error < np.inf:
            return finding
        if changes := self._from_coarse.attributes_of.get(node.id):
            which = "first" if self.is_first_coarse else "second"
            return replace(
                finding,
                explanation=f"in the {which} model this node is more than rounded: "
                + "; ".join(changes),
                advice="give the node the same attributes in both models, and compare again",
            )
        ours, theirs = (run.main.get(node.outputs[0]) for run in (self.precise, self.coarse))
        fused = fused_alone(ours, theirs) if ours and theirs else None
        if fused and self.precision == "float16":  # A quantized node may well lose this much.
            return replace(
                finding,
                causes=tuple(dict.fromkeys((fused.label, *finding.causes)))[:3],
                explanation=f"{finding.explanation}; {fused_text(fused)}",
                advice=f"check the attributes of {fused.label}; if right, {finding.advice}",
            )
        return finding


def _differing(pairs: list[OutputPair]) -> list[OutputPair]:
    return sorted((p for p in pairs if p.status == "differs"), key=lambda pair: not pair.lost)


def _consequence(differing: list[OutputPair]) -> str:
    if lost := differing[0].lost:
        return f"in the output '{differing[0].name}', {lost}"
    if len(differing) == 1:
        return f"the output '{differing[0].name}' differs"
    return f"the outputs {listed((repr(pair.name) for pair in differing), 3)} differ"
