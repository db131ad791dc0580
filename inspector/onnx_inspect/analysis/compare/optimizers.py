"""Finding the graph optimizer of onnxruntime that changes a model's outcome."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from onnx_inspect.analysis.compare.boundaries import tipped_outputs
from onnx_inspect.analysis.compare.messages import runtime_finding
from onnx_inspect.analysis.compare.output_verdict import OutputCheck
from onnx_inspect.findings import Finding
from onnx_inspect.runtime.client import OPTIMIZED, UNOPTIMIZED, ModelFailure, Runtime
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


@dataclass
class OptimizerSearch:
    runtime: Runtime
    model: Staged
    check: OutputCheck
    reference: Values  # The outputs without optimizations.
    spared: Collection[str]  # Off in every run.
    optimized: Values = field(default_factory=dict)

    def findings(self, blame: bool) -> list[Finding]:
        if not self._symptom(OPTIMIZED, ()):
            return []
        # The reference came from a run that exposed every value, which also stops buffer reuse.
        try:
            plain = self.runtime.run(self.model, self.check.job.inputs).values
        except ModelFailure as failure:
            return [runtime_finding(failure, failure.node)]
        found = []
        if changed := self.check.changed(plain, self.reference):
            message = (
                f"onnxruntime's '{changed[0]}' changes when the model's inner values are made "
                f"outputs, or from run to run: {changed[1]}"
            )
            found.append(Finding("runtime", message, advice="check the declared shapes"))
        self.reference = plain
        if self.optimized:
            self.check.tipped = tipped_outputs(
                self.runtime, self.check, self.optimized, self.spared
            )
        if symptom := self._symptom(OPTIMIZED, ()):
            found.append(
                self._traded_for_speed(symptom)
                or (self._blame(symptom) if blame else Finding("optimizer", symptom))
            )
        return found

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
        try:
            result = self.runtime.run(
                self.model, self.check.job.inputs, level, off, config=config, task=task
            )
        except ModelFailure as failure:
            return f"with optimizations on, {failure}"
        if is_default:
            self.optimized = result.values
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
