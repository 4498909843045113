"""Union-find."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class DisjointSets(Generic[T]):
    def __init__(self) -> None:
        self._above: dict[T, T] = {}

    def find(self, item: T) -> T:
        root = item
        while root in self._above:
            root = self._above[root]
        while item != root:
            self._above[item], item = root, self._above[item]
        return root

    def join(self, item: T, other: T) -> None:
        """Afterwards the set goes by the name that `other`'s had."""
        item, other = self.find(item), self.find(other)
        if item != other:
            self._above[item] = other
