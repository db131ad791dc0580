"""The model as a whole."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from onnx_inspect.analysis.overview import InfoReport as InfoReport
from onnx_inspect.analysis.overview import overview
from onnx_inspect.files import PathLike
from onnx_inspect.findings import Finding
from onnx_inspect.model.graph import Node
from onnx_inspect.model.inference import Types, infer_types
from onnx_inspect.ops.registry import built_in_kernels
from onnx_inspect.ops.traits import RANDOM
from onnx_inspect.ops.validity import check_validity
from onnx_inspect.run.job import Job
from onnx_inspect.session import Session
from onnx_inspect.shapes.likely import fed_types, likely_types, with_fed_sizes

MOST_SYMBOLIC = 20_000  # Nodes. On more, symbolic shapes take many seconds.


@dataclass(frozen=True)
class StaticFacts:
    """What is known of a model without running it. `fed` has the types for the job's inputs."""

    types: Types
    invalid: tuple[Finding, ...] = ()
    fed: Types = field(default_factory=dict)


def info(session: Session, *, target: PathLike | None = None) -> InfoReport:
    """Inputs, outputs, opsets, op counts, parameters, size and validity. Runs nothing.

    With a `target`, "cpu" or a JSON file, there is a finding for all that does not fit it.
    """
    return overview(session.revision, target)


def static_facts(job: Job) -> Iterator[StaticFacts]:
    """In stages that each tell more than the last, the quickest first."""
    revision = job.revision
    is_huge = revision.node_count > MOST_SYMBOLIC
    # Without the declarations, this is the inference that the check of validity needs too.
    types = infer_types(revision, trust_declared=not is_huge)
    yield StaticFacts(types)
    invalid = check_validity(revision)
    yield StaticFacts(types, invalid)
    built_in_kernels()  # Imports them, or the first step would.
    if is_huge:
        yield StaticFacts(types, invalid, with_fed_sizes(revision, types, job.inputs))
    else:
        fed = fed_types(revision, job.inputs)
        yield StaticFacts(types, invalid, fed)
        yield StaticFacts(likely_types(revision), invalid, fed)


def keeps_constant(node: Node) -> bool:
    """Whether its outputs are known to be constant once its inputs are."""
    return not (node.subgraphs or node.domain or node.op in RANDOM or node.op == "Dropout")
