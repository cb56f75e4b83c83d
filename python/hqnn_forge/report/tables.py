"""A report's figures, each beside the reference to read it against. Text and page share them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from hqnn_forge._text import Record, printable

from .parts import Picture, Table, circuit_reports
from .sections import SECTIONS, circuits


class Card(NamedTuple):
    table: Table
    picture: Callable[[], Picture | None] = lambda: None
    is_wide: bool = False


def cards(report: Record) -> list[Card]:
    """The list of circuits, then the sections of each, then those of the whole model."""
    found = [Card(table, is_wide=True) for table in circuits.tables(report)]
    for record in circuit_reports(report):
        for card in _of_sections(record):
            title = f"{printable(record['name'])}: {card.table.title}"
            found.append(card._replace(table=card.table._replace(title=title)))
    return found + _of_sections(report)


def _of_sections(report: Record) -> list[Card]:
    return [
        Card(table, partial(table.picture or section.picture, report), section.is_wide)
        for section in SECTIONS
        if section.name in report
        for table in section.tables(report)
    ]


def skipped_lines(report: Record) -> list[str]:
    """A line for each reason, with all the sections that it rules out."""
    lines = []
    for own in (*circuit_reports(report), report):
        sections: dict[str, list[str]] = {}
        for name, reason in own["skipped"].items():
            words = name.replace("_", " ").replace("fisher", "Fisher")
            sections.setdefault(reason, []).append(words)
        owner = "" if own is report else f" of {own['name']}"
        lines += [f"{', '.join(names)}{owner}: {reason}" for reason, names in sections.items()]
    return lines


def versions_line(report: Record) -> str:
    return ", ".join(map(" ".join, report["versions"].items()))
