"""For rules whose answer at one node depends on the whole model."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from onnx_inspect.model.revision import Revision

Plan = TypeVar("Plan")


def once_per_revision(make: Callable[[Revision], Plan]) -> Callable[[Revision], Plan]:
    plans: WeakKeyDictionary[Revision, Plan] = WeakKeyDictionary()

    def plan_of(revision: Revision) -> Plan:
        if revision not in plans:
            plans[revision] = make(revision)
        return plans[revision]

    return plan_of
