"""Finding the graph optimizer of onnxruntime that changes a model's outcome."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from onnx_inspect.analysis.compare.boundaries import pin_boundaries
from onnx_inspect.analysis.compare.fusions import fusion_finding
from onnx_inspect.analysis.compare.messages import runtime_finding
from onnx_inspect.analysis.compare.output_verdict import OutputCheck
from onnx_inspect.findings import Finding
from onnx_inspect.runtime.client import OPTIMIZED, UNOPTIMIZED, ModelFailure, Runtime
from onnx_inspect.runtime.providers import CPU
from onnx_inspect.runtime.staging import Staged
from onnx_inspect.tensors.values import Values
from onnx_inspect.text import listed

_MOST_NAMED = 3
_LEVELS = ("ORT_ENABLE_LAYOUT", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_BASIC")
# onnxruntime's log names only the transformers that hold these rules. Names as in its release 1.32.
RULES = (
    *("EliminateIdentity", "EliminateSlice", "UnsqueezeElimination", "EliminateDropout"),
    *("ExpandElimination", "CastElimination", "CastChainElimination", "PreShapeNodeElimination"),
    *("NoopElimination", "DivMulFusion", "FuseReluClip", "GemmSumFusion", "GemmTransposeFusion"),
    *("NotWhereFusion", "ConvAddFusion", "ConvMulFusion", "ConvBNFusion", "Pad_Fusion"),
    *("MatMul_BatchNormalization_Fusion", "LabelEncoderFusion", "ClipQuantRewrite"),
    "ReluQuantRewrite",
)
# These often only clear the way for the optimizer at fault, so they are blamed last.
_CLEAN_UPS = (
    "EliminateIdentity",
    "CastElimination",
    "ConstantSharing",
    "CommonSubexpressionElimination",
    "ConstantFolding",
)
# An inference runtime may remove a training-mode Dropout, or draw its mask in another way.
DROPOUT_OPTIMIZERS = ("EliminateDropout", "BiasDropoutFusion")
# onnxruntime means to multiply quantized weights in int8, unless this option asks for float32.
_ACCURACY = "session.qdq_matmulnbits_accuracy_level"
# It also means to quantize the float weights of a node that stands between quantizers.
_WEIGHT_QUANTIZER = "WeightBiasQuantization"


@dataclass
class OptimizerSearch:
    runtime: Runtime
    model: Staged
    check: OutputCheck
    reference: Values  # The outputs without optimizations.
    spared: Collection[str]  # Off in every run.
    optimized: Values = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _feed: Values = field(init=False)
    _latest: Values = field(default_factory=dict)  # The outputs of the latest trial.

    def __post_init__(self) -> None:
        self._feed = self.check.job.inputs

    def findings(self, blame: bool) -> list[Finding]:
        symptom = self._symptom(OPTIMIZED, ())
        self.optimized = self._latest
        if not symptom:
            return []
        # The reference came from a run that exposed every value, which also stops buffer reuse.
        try:
            plain = self.runtime.run(self.model, self._feed).values
        except ModelFailure as failure:
            return [runtime_finding(failure, failure.node)]
        found = []
        if changed := self.check.changed(plain, self.reference):
            found.append(self._changed_by_watching(changed[0], str(changed[1])))
        self.reference = plain
        if self.optimized and self.check.changed(self.optimized, plain):
            self._pin_boundaries()
        if symptom := self._symptom(OPTIMIZED, ()):
            found.append(
                self._quantized_weights(symptom)
                or self._traded_for_speed(symptom)
                or (self._blame(symptom) if blame else Finding("optimizer", symptom))
            )
        return found

    def _changed_by_watching(self, output: str, change: str) -> Finding:
        if self.runtime.provider != CPU:
            return fusion_finding(self.runtime, self.check, self.reference, output, change)
        message = (
            f"onnxruntime's '{output}' changes when the model's inner values are made "
            f"outputs, or from run to run: {change}"
        )
        return Finding("runtime", message, advice="check the declared shapes")

    def _pin_boundaries(self) -> None:
        job, pinned = pin_boundaries(self.runtime, self.check, self.optimized, self.spared)
        if pinned:
            self.model, self._feed = self.runtime.stage(job.revision), job.inputs
            self.notes.append(
                "Optimizing moves a value across a rounding boundary at "
                f"{listed((node.label for node in pinned), 3)}, so the rest was checked with the "
                "unoptimized result there."
            )

    def _quantized_weights(self, symptom: str) -> Finding | None:
        if not self._latest or "QuantizeLinear" not in self.check.ops:
            return None
        is_close = self.check.is_quantized_copy(self._latest, self.reference)
        if not is_close or self._symptom(OPTIMIZED, [_WEIGHT_QUANTIZER]):
            return None
        return Finding(
            "optimizer",
            symptom,
            "warning",
            optimizers=(_WEIGHT_QUANTIZER,),
            explanation="by design, it quantizes the float weights and biases between quantizers",
            advice=f"to keep them, pass disabled_optimizers={[_WEIGHT_QUANTIZER]} to the session",
        )

    def _traded_for_speed(self, symptom: str) -> Finding | None:
        may_apply = self.optimized and "DequantizeLinear" in self.check.ops
        if not may_apply or self._symptom(OPTIMIZED, (), {_ACCURACY: "1"}):
            return None
        return Finding(
            "optimizer",
            symptom,
            "warning",
            optimizers=("QDQSelectorActionTransformer",),
            explanation="for speed, it also quantizes what is multiplied by quantized weights",
            advice=f'to keep float32, options.add_session_config_entry("{_ACCURACY}", "1")',
        )

    def _symptom(
        self, level: str, disabled: Collection[str], config: Mapping[str, str] | None = None
    ) -> str | None:
        """What goes wrong with these optimizations, if anything does."""
        is_default = level == OPTIMIZED and not disabled and not config
        task = "Running onnxruntime optimized" if is_default else "Searching the optimizers"
        off = {*disabled, *self.spared}
        self._latest = {}
        try:
            result = self.runtime.run(self.model, self._feed, level, off, config=config, task=task)
        except ModelFailure as failure:
            return f"with optimizations on, {failure}"
        self._latest = result.values
        if changed := self.check.changed(result.values, self.reference):
            return f"onnxruntime's optimizations change '{changed[0]}': {changed[1]}"
        return None

    def _blame(self, symptom: str) -> Finding:
        names = smallest_cure(self._suspects(), lambda off: not self._symptom(OPTIMIZED, off))
        levels = (level for level in _LEVELS if level in self.runtime.levels)
        level = next((level for level in levels if not self._symptom(level, ())), UNOPTIMIZED)
        lower = f"options.graph_optimization_level = ort.GraphOptimizationLevel.{level}"
        if not 0 < len(names) <= _MOST_NAMED:
            explanation = f"no {_MOST_NAMED} optimizers were found that cure it when turned off"
            return Finding("optimizer", symptom, explanation=explanation, advice=f"set {lower}")
        together = " together" if len(names) > 1 else ""
        return Finding(
            "optimizer",
            symptom,
            optimizers=tuple(names),
            explanation=f"turning off {listed(names)}{together} cures it",
            advice=f"ort.InferenceSession(path, disabled_optimizers={names}), or set {lower}",
        )

    def _suspects(self) -> list[str]:
        """The likeliest first: of two that each cure it, the later one did the damage."""
        transformers = self.runtime.transformers
        holders = [name for name in transformers if name.endswith("RuleBasedTransformer")]
        specific = [n for n in (*RULES, *transformers) if n not in (*holders, *_CLEAN_UPS)]
        # A holder is named only for a rule that is newer than our list.
        return [*reversed(specific), *_CLEAN_UPS, *holders]


def smallest_cure(suspects: Sequence[str], cures: Callable[[list[str]], bool]) -> list[str]:
    """Few suspects that cure when all are turned off, preferring early ones. None, if none do."""
    best = _minimal(suspects, cures)
    # One suspect further down may do what took several, such as one that all of them depend on.
    others = [name for name in suspects if not name.endswith("RuleBasedTransformer")]
    found = best
    while len(best) > 1 and found:
        others = [name for name in others if name not in found]
        found = _minimal(others, cures)
        if 0 < len(found) < len(best):
            best = found
    return best


def _minimal(suspects: Sequence[str], cures: Callable[[list[str]], bool]) -> list[str]:
    """Bisect for the shortest start of the list that cures. Its last suspect is needed; repeat."""
    needed: list[str] = []
    if not cures(list(suspects)):
        return needed
    while suspects and not (needed and cures(needed)):
        low, high = 0, len(suspects)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if cures([*needed, *suspects[:middle]]) else (middle, high)
        needed.append(suspects[low])
        suspects = suspects[:low]
    return needed
