"""A list of names that is quick to search."""

from functools import cached_property


class NameList(tuple[str, ...]):
    """A model can have thousands of inputs and outputs, and each is looked up among them."""

    def __contains__(self, name: object) -> bool:
        return name in self._members

    @cached_property
    def _members(self) -> frozenset[str]:
        return frozenset(self)
