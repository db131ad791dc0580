"""The few samples of a long comparison that are worth a closer look."""

import math
from dataclasses import dataclass, field
from typing import Any

from onnx_inspect.inputs.data.dataset import Record


@dataclass(frozen=True)
class ComparedSamples:
    """The report's figures for single outputs and nodes are those of the `worst`."""

    count: int
    worst: Record = field(compare=False)
    noun: str = "sample"

    def to_json(self) -> dict[str, Any]:
        return {"count": self.count, "worst": self.worst.label}


class WorstSamples:
    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: list[tuple[list[float], Record]] = []

    def add(self, record: Record, badness: tuple[float, ...]) -> None:
        self._kept.append(([math.inf if math.isnan(x) else x for x in badness], record))
        self._kept.sort(key=lambda entry: entry[0], reverse=True)
        del self._kept[self._most :]

    @property
    def records(self) -> list[Record]:
        """The worst first, and the earlier of two that are as bad."""
        return [record for _, record in self._kept]
