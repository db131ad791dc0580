"""The fewest nodes that still show a fault."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from onnx_inspect.analysis.diagnose.findings import diagnoses_of
from onnx_inspect.analysis.reduce.crop import cropped
from onnx_inspect.analysis.reduce.cutter import Cutter
from onnx_inspect.errors import InspectError
from onnx_inspect.findings import Finding, Reason, Report
from onnx_inspect.model.graph import Graph, Node
from onnx_inspect.progress import tick
from onnx_inspect.run.debugger import Debugger
from onnx_inspect.run.job import Job
from onnx_inspect.run.tape import Frame

# Finds the faults of a job, as `run` or `compare` does.
Examine = Callable[[Job], Report]

# Past this many trials the search keeps what it has, which shows the fault too.
_MOST_TRIALS = 300


def smallest(debugger: Debugger, fault: Finding, examine: Examine) -> tuple[Job, Finding]:
    """A small job, and its own form of the fault. The debugger has run the whole model."""
    reproducer = _Reproducer(fault, examine)
    diagnoses = (
        diagnosis
        for diagnosis in diagnoses_of(debugger)
        if diagnosis.finding.node_id == fault.node_id
    )
    claim = next(
        (diagnosis.claim for diagnosis in diagnoses if diagnosis.finding.kind == fault.kind), None
    )
    for frame, anchor in _places(debugger, fault):
        cutter = Cutter(debugger, frame, claim)
        if job := _fewest(frame.graph, anchor, fault, cutter, reproducer):
            job = cropped(job, reproducer.shows_alike)
            return job, reproducer.found[job]
    return debugger.job, fault


def _places(debugger: Debugger, fault: Finding) -> Iterator[tuple[Frame, Node | None]]:
    """The frame of the fault and each around it, with the node at which to start there."""
    machine, revision = debugger.machine, debugger.job.revision
    steps = [*filter(None, [machine.failure]), *debugger.tape]
    steps = [step for step in steps if step.node.id == fault.node_id]
    if step := next((s for s in steps if s.scope.path == fault.path), steps[0] if steps else None):
        yield step.scope, step.node
        for frame in reversed(step.scope.stack()):
            if frame.caller:
                yield frame.caller.frame, frame.caller.node
        return
    for node in revision.graph.nodes:
        inner = (other for graph in revision.graphs_under(node) for other in graph.nodes)
        if any(other.id == fault.node_id for other in (node, *inner)):
            yield machine.root, node
            return
    yield machine.root, None


def _fewest(
    graph: Graph, anchor: Node | None, fault: Finding, cutter: Cutter, reproducer: "_Reproducer"
) -> Job | None:
    """Grow a piece around the anchor until it shows the fault, and then thin it out."""
    sources = (graph.producers.get(name) for name in (anchor.inputs if anchor else ()))
    constants = [node for node in sources if node and node.op == "Constant"]
    # A Constant that is the cause keeps its name by staying a node. A large one is better cropped.
    causes = [n for n in constants if n.label in fault.causes[:1] and n.proto.ByteSize() < 4096]
    best = None

    def shows(nodes: Sequence[Node]) -> bool:
        nonlocal best
        job = cutter.job([*nodes, *causes])
        is_shown = job is not None and reproducer.shows(job)
        best = job if is_shown else best
        return is_shown

    if nodes := next(filter(shows, _surroundings(graph, anchor)), None):
        _thin_out(nodes, lambda rest: reproducer.trials < _MOST_TRIALS and shows(rest))
    return best


def _surroundings(graph: Graph, anchor: Node | None) -> Iterator[list[Node]]:
    import networkx as nx

    if anchor:
        yield [anchor]
        distances = nx.single_source_shortest_path_length(
            graph.topology.to_undirected(as_view=True), anchor
        )
        radius = 1
        while radius < max(distances.values()):
            yield [node for node in graph.order if distances.get(node, radius + 1) <= radius]
            radius *= 2
    if not anchor or len(graph.nodes) > 1:
        yield list(graph.order)


def _thin_out(nodes: list[Node], shows: Callable[[list[Node]], bool]) -> None:
    """Delta debugging: drop ever shorter runs of nodes, until no single one can go."""
    width = (len(nodes) + 1) // 2
    while len(nodes) > 1:
        start, count = 0, len(nodes)
        while start < len(nodes):
            rest = nodes[:start] + nodes[start + width :]
            if rest and shows(rest):
                nodes = rest
            else:
                start += width
        if width == 1 and len(nodes) == count:
            return
        width = (min(width, len(nodes)) + 1) // 2


class _Reproducer:
    """Says whether the first fault of a job is the one that is being reduced."""

    def __init__(self, fault: Finding, examine: Examine) -> None:
        self._fault, self._examine = fault, examine
        self.trials = 0
        self.found: dict[Job, Finding] = {}

    def shows(self, job: Job, is_alike: Callable[[Finding], bool] = lambda found: True) -> bool:
        self.trials += 1
        tick("Reducing", self.trials)
        with suppress(InspectError):
            for found in self._examine(job).faults[:1]:
                if _is_same(found, self._fault) and is_alike(found):
                    self.found = {job: found}
                    return True
        return False

    def shows_alike(self, job: Job) -> bool:
        """Cropping can cause an error of its own, so an error must keep its very sizes."""
        [last] = self.found.values()
        return self.shows(job, lambda found: found.reason == last.reason)


def _is_same(found: Finding, fault: Finding) -> bool:
    if found.kind != fault.kind:
        return False
    if fault.optimizers:
        return not found.optimizers or not set(found.optimizers).isdisjoint(fault.optimizers)
    if fault.kind in ("invalid", "runtime") and _gist(found) != _gist(fault):
        return False
    return fault.node in (None, found.node)


def _gist(finding: Finding) -> Reason | None:
    """Its reason, without the sizes that change with the model."""
    return finding.reason and replace(finding.reason, sizes=())
