"""An engine's threads do not survive a fork, so a child makes its own engines and executors."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_owners: weakref.WeakValueDictionary[tuple[int, str], Any] = weakref.WeakValueDictionary()
# Destroying these would copy the pages that the child shares with its parent.
_inherited: list[object] = []


class per_process(Generic[T]):
    """A cached property that a child of fork forgets, and computes again if it needs it."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make = make

    def __get__(self, owner: object, _: type | None = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        # If two threads make one at once, both go on with the first. A lock could be held by a
        # thread that the child does not have.
        name = self._make.__name__
        _owners[id(owner), name] = owner
        value: T = vars(owner).setdefault(name, self._make(owner))
        return value


def values_of_type(kind: type[T]) -> list[T]:
    """Those that this process has made."""
    owners = [reference() for reference in _owners.valuerefs()]
    values = [value for owner in owners if owner is not None for value in vars(owner).values()]
    return [value for value in values if isinstance(value, kind)]


def _forget() -> None:
    _inherited.extend(vars(owner).pop(name, None) for (_, name), owner in list(_owners.items()))


os.register_at_fork(after_in_child=_forget)
