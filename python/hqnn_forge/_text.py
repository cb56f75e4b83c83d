"""Plain-text layout of figures and of users' names."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

Record = Mapping[str, Any]

_WIDTH = 88


def figure(value: float | str, digits: int = 4) -> str:
    """A number to a few significant digits. Takes strict JSON's "inf" and "nan" too."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{float(value):#.{digits}g}".rstrip(".").replace("nan", "undefined")


def counted(count: int, noun: str) -> str:
    """Such as "1 run" or "2,000 runs"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """A user's text with its line breaks and terminal codes spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def wrapped(text: str) -> str:
    return textwrap.fill(printable(text), _WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def listed(names: Sequence[str], limit: int = 8) -> str:
    """Quoted names for a one-line message, with the middle of a long list left out."""
    quoted = [repr(name) for name in names]
    if len(quoted) > limit:
        quoted[limit - 2 : -2] = [f"... ({len(names) - limit:,} more)"]
    return ", ".join(quoted)


def aligned(rows: Sequence[Sequence[str]], alignments: str, indent: int = 2) -> list[str]:
    """The lines of a table. `alignments` has a "<" or ">" for each column."""
    if not rows:
        return []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    return [(" " * indent + "   ".join(map(format, row, specs))).rstrip() for row in rows]
