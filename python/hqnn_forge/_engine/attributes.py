"""What a forward pass writes into a model's attributes: to undo it, or to repeat it."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch import nn

_TABLES = dict, defaultdict
_CONTAINERS = frozenset([*_TABLES, list, deque, set])
_ABSENT = object()


class Setting(NamedTuple):
    """`table` holds the attributes of a module."""

    table: dict[str, Any]
    name: str
    value: Any


class Attributes:
    """The attributes of a model's modules at one time, and the items of the containers there."""

    def __init__(self, model: nn.Module) -> None:
        self._saved: dict[int, tuple[Any, Any]] = {}
        self._tables = [vars(module) for module in model.modules()]
        for table in self._tables:
            self._save(table)

    def _save(self, container: Any) -> None:
        if id(container) in self._saved:
            return
        self._saved[id(container)] = container, container.copy()
        if type(container) in _TABLES:
            for value in container.values():
                if type(value) in _CONTAINERS:
                    self._save(value)

    def changes(self) -> list[Setting]:
        """The attributes that have been set since."""
        found = []
        for table in self._tables:
            old = self._saved[id(table)][1]
            found += [
                Setting(table, k, v) for k, v in table.items() if old.get(k, _ABSENT) is not v
            ]
        return found

    def restore(self) -> None:
        for container, content in self._saved.values():
            if type(container) is list:
                container[:] = content
            elif type(container) is deque:
                container.clear()
                container.extend(content)
            elif type(container) is set:
                container &= content
                container |= content
            elif container or content:
                for name in container.keys() - content.keys():
                    del container[name]
                container.update(content)


@contextmanager
def applied(settings: Sequence[Setting]) -> Iterator[None]:
    before = [Setting(table, name, table.get(name, _ABSENT)) for table, name, _ in settings]
    _write(settings)
    try:
        yield
    finally:
        _write(before)


def _write(settings: Sequence[Setting]) -> None:
    for table, name, value in settings:
        if value is _ABSENT:
            table.pop(name, None)
        else:
            table[name] = value
