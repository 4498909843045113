"""Union-find (disjoint sets)."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class DisjointSets(Generic[T]):
    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def find(self, item: T) -> T:
        root = item
        while root in self._parents:
            root = self._parents[root]
        while item != root:
            self._parents[item], item = root, self._parents[item]
        return root

    def join(self, item: T, other: T) -> None:
        """Merge two sets. The root of `other`'s set becomes the root of both."""
        item, other = self.find(item), self.find(other)
        if item != other:
            self._parents[item] = other
