"""State that is kept for each of a few sequences or cameras."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")

_KEPT = 32  # several vehicles' rigs


class Recent(Generic[Value]):
    """Makes a value for each key on first use, and forgets the one that has waited longest."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make, self.values = make, dict[Hashable, Value]()

    def __getitem__(self, key: Hashable) -> Value:
        self.values[key] = self.values.pop(key, None) or self._make()
        if len(self.values) > _KEPT:
            del self.values[next(iter(self.values))]
        return self.values[key]
