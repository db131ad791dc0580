"""Keeping recorded values within a memory budget, and getting evicted ones back."""

import gc
from collections import Counter, OrderedDict
from weakref import WeakSet

import numpy as np

from onnx_inspect.memory import free_memory
from onnx_inspect.progress import tick
from onnx_inspect.run.tape import Cell, Evicted
from onnx_inspect.tensors.values import Value, read_only_value, tensors_in

# Smaller tensors take less room than the record of their step.
_SMALL = 256
# Values that later nodes will read may fill this much under any budget. Evicting each of them at
# once would make every step repeat the run so far.
_WORKING_SET = 128 << 20
_WORTH_COLLECTING = 128 << 20

_stores: "WeakSet[Store]" = WeakSet()


class Store:
    """Evicts the values that no later node reads first, and the oldest of them first."""

    def __init__(self, budget: int | None, *, recording: bool = True) -> None:
        # A tape is full of cycles, so the tensors of a finished run wait for the collector.
        if recording and sum(store.held for store in _stores) > _WORTH_COLLECTING:
            gc.collect()
        _stores.add(self)
        self.budget = budget = free_memory() // 2 if budget is None else budget
        self._spent_budget = budget if recording else 0
        self._awaited_budget = max(budget, _WORKING_SET)
        self.held: int = 0
        self._awaited: OrderedDict[Cell, None] = OrderedDict()
        self._spent: OrderedDict[Cell, None] = OrderedDict()
        self._viewers: dict[int, int] = {}

    def add(self, cell: Cell) -> None:
        """Count a new cell, which later nodes may read. One without a recipe is never evicted."""
        if self._count(cell, +1) and cell.recipe:
            self._awaited[cell] = None

    def release(self, cell: Cell | None) -> None:
        """No later node reads this cell."""
        if cell and cell in self._awaited:
            del self._awaited[cell]
            self._spent[cell] = None

    def forget(self, cell: Cell) -> None:
        """The cell's step was cut from the tape."""
        self._awaited.pop(cell, None)
        self._spent.pop(cell, None)
        self._count(cell, -1)

    def trim(self, spared: int = 0) -> None:
        """Get within the budget, but spare the newest few values that are still awaited."""
        while self.held > self._spent_budget and self._spent:
            self._evict(self._spent.popitem(last=False)[0])
        while self.held > self._awaited_budget and len(self._awaited) > spared:
            self._evict(self._awaited.popitem(last=False)[0])

    def read(self, cell: Cell) -> Value:
        return self._recompute(cell) if cell.evicted else cell.value

    def _recompute(self, wanted: Cell) -> Value:
        """Run each evicted ancestor once, holding its value only until its last reader has run."""
        missing, held, readers = {wanted}, {}, Counter[Cell]()
        unvisited = [wanted]
        while unvisited:
            for source in unvisited.pop().sources:
                readers[source] += 1
                if not source.evicted:
                    held[source] = source.value
                elif source not in missing:
                    missing.add(source)
                    unvisited.append(source)
        for done, cell in enumerate(sorted(missing, key=lambda cell: cell.serial)):
            tick("Recomputing", done, len(missing))
            assert cell.recipe
            held[cell] = read_only_value(cell.recipe([held[source] for source in cell.sources]))
            cell.value, cell.evicted = held[cell], None
            self.add(cell)
            self.release(cell)
            self.trim()
            for source in cell.sources:
                readers[source] -= 1
                if not readers[source]:
                    del held[source]
        return held[wanted]

    def _evict(self, cell: Cell) -> None:
        self._count(cell, -1)
        cell.value, cell.evicted = None, Evicted(cell.description, cell.shape, cell.dtype)

    def _count(self, cell: Cell, change: int) -> bool:
        """Views share their buffer, so it counts once, for as long as any of them is held."""
        counted, value = False, cell.value
        for buffer in (value,) if isinstance(value, np.ndarray) else tensors_in(value):
            while isinstance(base := buffer.base, np.ndarray):
                buffer = base
            # A buffer that NumPy does not own belongs to the model's file.
            if buffer.nbytes <= _SMALL or isinstance(base, (bytes, memoryview)):
                continue
            before = self._viewers.pop(id(buffer), 0)
            if before + change:
                self._viewers[id(buffer)] = before + change
            if not before or not before + change:
                self.held += change * buffer.nbytes
            counted = True
        return counted
