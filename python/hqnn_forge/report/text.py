"""Reports and comparisons as plain text, findings first."""

import re
import textwrap

from hqnn_forge import _text
from hqnn_forge._text import Record, printable, wrapped

from . import ranking
from .findings import groups, unchecked
from .parts import Finding
from .tables import cards, skipped_lines, versions_line

_NO_BREAK = "\N{NO-BREAK SPACE}"


def report(content: Record) -> str:
    parts = [card.table for card in cards(content)]
    # The simple tables share one set of columns, so the eye can run down the figures.
    simple = [row for table in parts if not table.has_header for row in table.rows]
    lines = iter(_text.aligned(simple, "<><"))
    paragraphs = [
        [f"Diagnosis of {printable(content['model'])}"],
        ["Findings", *_findings(content["findings"], unchecked(content))],
    ]
    for table in parts:
        own = _text.aligned(table.rows, table.alignments)
        body = own if table.has_header else [next(lines) for _ in own]
        paragraphs.append([printable(f"{table.title} ({table.detail})"), *body])
    paragraphs += [
        _listed("Skipped", skipped_lines(content)),
        _listed("Notes", content["notes"]),
        [
            wrapped(f"Engine: {content['engine']}; seed {content['seed']}"),
            wrapped(versions_line(content)),
        ],
    ]
    return _joined(paragraphs)


def comparison(content: Record) -> str:
    models, rows = content["models"], ranking.table(content)
    letters = ranking.letters(models)
    first = next(iter(models.values()))
    names = [f"  {letter}  {printable(name)}" for name, letter in letters.items()]
    paragraphs = [[f"Comparison of {_text.counted(len(models), 'model')}", *names]]
    for group in groups(models, letters):
        title = ", ".join(letters[name] for name in group.names)
        if len(group.names) == 1:
            title += f" ({printable(group.names[0])})"
        paragraphs.append([f"Findings of {title}", *_findings(group.findings, group.unchecked)])
    header = ["", *letters.values(), "order"]
    paragraphs += [
        _text.aligned([header, *rows], "<" + ">" * len(models) + "<", indent=0),
        [wrapped(ranking.LEGEND)],
        _listed("Notes", ranking.remarks(models)),
        [f"Seed {first['seed']}", wrapped(versions_line(first))],
    ]
    return _joined(paragraphs)


def _findings(findings: list[Finding], gaps: str) -> list[str]:
    lines = []
    for finding in findings:
        lines.append(printable(f"  {finding['severity']}: {finding['code']}"))
        for part in finding["message"].splitlines():
            # No line breaks inside an index such as [1, 0, 2].
            joined = re.sub(r"(?<=\d,) (?=\d)", _NO_BREAK, printable(part))
            wrap = textwrap.wrap(joined, 84, break_on_hyphens=False)
            lines += [f"    {line}".replace(_NO_BREAK, " ") for line in wrap]
    if gaps:
        lines.append(
            wrapped(f"  {gaps}" if lines else f"  The checks that ran found nothing. {gaps}")
        )
    return lines or ["  none"]


def _listed(title: str, lines: list[str]) -> list[str]:
    return [title, *(wrapped(f"  {line}") for line in lines)] if lines else []


def _joined(paragraphs: list[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
