"""Plain-text layout of figures, shared by reports and the command line."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

Record = Mapping[str, Any]
Cells = tuple[list[list[str]], str]
"""The rows of a table, and the alignments of its columns."""

_WIDTH = 88
_SEPARATION_MEASURES = {  # the full name, and a short one for a column's heading
    "mean_within_distance": ("distance within classes", "within"),
    "mean_between_distance": ("distance between classes", "between"),
    "distance_ratio": ("distance ratio", "ratio"),
    "fisher_ratio": ("Fisher ratio", "Fisher"),
    "effective_rank": ("effective rank", "rank"),
    "kernel_alignment": ("kernel alignment", "alignment"),
}


def figure(value: float | str, digits: int = 4) -> str:
    """A number to a few significant digits. Takes strict JSON's "inf" and "nan" too."""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{float(value):#.{digits}g}".rstrip(".").replace("nan", "undefined")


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
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{side}{width}" for side, width in zip(alignments, widths, strict=True)]
    return [(" " * indent + "   ".join(map(format, row, specs))).rstrip() for row in rows]


def separation_lines(records: Mapping[str, Record], class_sizes: Sequence[int]) -> list[str]:
    return aligned(*separation_table(records, class_sizes))


def separation_lines_by_class(records: Mapping[str, Record]) -> list[str]:
    return aligned(*separation_table_by_class(records))


def separation_table(records: Mapping[str, Record], class_sizes: Sequence[int]) -> Cells:
    """Separation measures of the same two classes: a row a measure, a column a record."""
    widths = dict.fromkeys(record["n_features"] for record in records.values())
    # The Fisher ratio of two classes that do not differ averages d (1/n0 + 1/n1), not 0.
    chance = [figure(width * sum(1 / size for size in class_sizes), 2) for width in widths]
    references = {
        "distance_ratio": "about 1 by chance",
        "fisher_ratio": f"about {' and '.join(chance)} by chance",
        "effective_rank": f"at most {' and '.join(map(figure, widths))}",
        "kernel_alignment": "at most 1",
    }
    rows = [["", *records, ""]] if any(records) else []
    for key, (name, _) in _SEPARATION_MEASURES.items():
        cells = [_with_error(record, key) for record in records.values()]
        rows.append([name, *cells, references.get(key, "")])
    return rows, "<" + ">" * len(records) + "<"


def separation_table_by_class(records: Mapping[str, Record]) -> Cells:
    """Separation measures of each class against the rest: a row a class."""
    rows = [["class", *(short for _, short in _SEPARATION_MEASURES.values())]]
    for name, record in records.items():
        rows.append([printable(name), *(_with_error(record, key) for key in _SEPARATION_MEASURES)])
    return rows, "<" + ">" * len(_SEPARATION_MEASURES)


def _with_error(record: Record, key: str) -> str:
    """A figure of a record, with its standard error where it was estimated."""
    error = record.get("standard_errors", {}).get(key)
    return figure(record[key]) + (f" ± {figure(error, 2)}" if error else "")
