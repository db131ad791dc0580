"""The findings from all sources, each told once."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from onnx_inspect.findings import Finding, faults_first
from onnx_inspect.model.graph import Node


@dataclass(frozen=True)
class FindingsBySource:
    """`raised` are the run's own findings, and `explained` the same with their causes."""

    explained: tuple[Finding, ...] | None = None
    raised: tuple[Finding, ...] = ()
    compared: tuple[Finding, ...] = ()
    invalid: tuple[Finding, ...] = ()
    fed: tuple[Finding, ...] = ()

    @cached_property
    def merged(self) -> tuple[Finding, ...]:
        merged: list[Finding] = []
        ran = self.raised if self.explained is None else self.explained
        for source in (ran, self.compared, self.invalid, self.fed):
            told = set(map(_subject, merged))
            merged += [finding for finding in source if _subject(finding) not in told]
        return faults_first(merged)

    def at(self, node: Node) -> list[Finding]:
        return self._by_node.get(node.id, [])

    @cached_property
    def _by_node(self) -> dict[int | None, list[Finding]]:
        found = defaultdict(list)
        for finding in self.merged:
            found[finding.node_id].append(finding)
        return found


def _subject(finding: Finding) -> tuple[str, int | str]:
    return finding.kind, finding.message if finding.node_id is None else finding.node_id
