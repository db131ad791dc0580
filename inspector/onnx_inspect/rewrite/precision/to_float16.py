"""`to-float16`: all but the regions that would overflow, vanish or lose the answer."""

from collections.abc import Mapping

from onnx_inspect.errors import InspectError
from onnx_inspect.model.graph import Node
from onnx_inspect.model.revision import Revision
from onnx_inspect.numerics.policy import LOWER_PRECISION
from onnx_inspect.ops.traits import PRODUCTS, QUANTIZED
from onnx_inspect.rewrite.precision.aim import Aim, Evidence
from onnx_inspect.rewrite.precision.halving import Halver, half_form
from onnx_inspect.rewrite.precision.hazards import Hazards
from onnx_inspect.rewrite.precision.outcome import Outcome
from onnx_inspect.rewrite.precision.preparing import prepared
from onnx_inspect.rewrite.precision.ranges import Ranges
from onnx_inspect.rewrite.precision.search import fewest_parts
from onnx_inspect.rewrite.precision.tradeoff import Region, connected, weight_bytes
from onnx_inspect.rewrite.precision.trials import Trials
from onnx_inspect.runtime.client import Runtime
from onnx_inspect.text import counted

_LOSES = "the search kept it, to stay within the tolerance"


def to_float16(model: Revision, aim: Aim, evidence: Evidence, runtime: Runtime) -> Outcome:
    precise = prepared(model, "the model")
    policy = LOWER_PRECISION["float16"]
    trials = Trials(precise, precise, evidence, policy, aim.tolerance, runtime, varies=True)
    ranges = Ranges(trials.job(precise, sample) for sample in trials.samples())
    hazards = Hazards(precise, ranges).reasons
    nodes = [node for node in precise.graph.walk() if not node.constant]
    forms = {n: form for n in nodes if (form := half_form(n, precise, ranges))}
    reasons = _left_alone(nodes, ranges, set(forms)) | {
        n: hazards[n] for n in forms if n in hazards
    }
    halver = Halver(precise, {node: form for node, form in forms.items() if node not in hazards})
    if not (free := halver.forms.keys()):
        why = next((f"{node.label} stays, since {why}" for node, why in reasons.items()), None)
        idle = "none would gain more than its Casts cost" if forms else "none computes in float32"
        raise InspectError(f"no node can be converted: {why or idle}")
    found = fewest_parts(
        [node for node in nodes if node in free], halver.build, trials, ranges.work
    )
    halved = free - found.parts
    saves = found.points[-1].weight_bytes < weight_bytes(precise)
    could_save = found.points[0].weight_bytes < weight_bytes(precise)
    if not halved or (could_save and not saves):
        raise InspectError(
            "the search found nothing smaller within the tolerance; in float16, outputs move by "
            f"{found.points[0].error:.2g} of their scale, which a larger --rtol may allow"
        )
    reasons |= dict.fromkeys(found.parts, _LOSES)
    products = [node for node in nodes if node.op in PRODUCTS]
    summary = f"{len(halved):,} of {counted(len(forms), 'float32 node')} converted"
    if products:
        summary += f", with {len(halved.intersection(products)):,} of {len(products):,} products"
    doubts = []
    if defaults := [n for n in precise.overridable if precise.graph.weights[n].dtype == "float32"]:
        doubts.append(
            f"{counted(len(defaults), 'weight')} that the caller can override stayed float32; "
            "use --passes freeze-defaults,to-float16 to convert those too"
        )
    changed = tuple(node for node in nodes if node in halved)
    return Outcome(found, trials, changed, _regions(precise, reasons), summary, tuple(doubts))


def _left_alone(nodes: list[Node], ranges: Ranges, convertible: set[Node]) -> dict[Node, str]:
    """The nodes that could have gained by float16, had there been a way to convert them."""
    reasons = {}
    for node in nodes:
        if node not in ranges.outputs:
            reasons[node] = "it ran on none of the inputs"
        elif node not in convertible and node.op in PRODUCTS - QUANTIZED:
            reasons[node] = f"this {node.op} is no standard one on float32"
    return reasons


def _regions(revision: Revision, reasons: Mapping[Node, str]) -> tuple[Region, ...]:
    def why(group: list[Node]) -> str:
        return "; ".join(list(dict.fromkeys(reasons[node] for node in group))[:2])

    groups = connected(revision, reasons)
    return tuple(Region(tuple(node.label for node in group), why(group)) for group in groups)
