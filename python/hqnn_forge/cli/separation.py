"""``hqnn-forge separation``: how well a table's features tell its classes apart."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hqnn_forge import _progress, _startup, _text
from hqnn_forge._separation_tables import separation_table, separation_table_by_class
from hqnn_forge._text import Record

from . import options, terminal

if TYPE_CHECKING:
    from hqnn_forge._tables import Table

SLOW_SECONDS = 60.0
_SETTLING_SECONDS = 1.0  # a rate measured over less is no guide to the whole run


def separation(
    file: options.TableFile,
    label: options.Label,
    drop: options.Drop = None,
    decimal_comma: options.DecimalComma = False,
    estimate: Annotated[
        bool,
        typer.Option(
            "--estimate",
            help="Stream the file and sample the distances, in time linear in the rows.",
        ),
    ] = False,
    as_json: options.Json = False,
    seed: options.Seed = 0,
) -> None:
    """Measure how well a table's features separate its classes."""
    _startup.load("hqnn_forge._tables", "hqnn_forge.diagnostics.separation")
    import numpy as np

    from hqnn_forge import diagnostics

    with terminal.working():
        table = options.load_table(file, label, drop, decimal_comma, stream=estimate)
        assert table.labels is not None
        if len(table.labels) < 3:
            raise ValueError(f"{file}: separation needs at least 3 rows, got {len(table.labels)}")

        def measure(positive: Any) -> Record:
            if not estimate:
                return diagnostics.separation_measures(table.features, positive).to_dict()
            result = diagnostics.estimate_separation(table.features, positive, seed=seed)
            errors = dict(result.standard_errors)
            return result.measures.to_dict() | {
                "standard_errors": errors,
                "converged": result.converged,
            }

        records = _each_against_the_rest(table, measure, watch_time=not estimate)
    sizes = [int(np.count_nonzero(table.labels == k)) for k in range(len(table.classes))]
    record = records if len(table.classes) > 2 else records[table.classes[1]]
    terminal.show(_describe(table, sizes, records), record, as_json)


def _each_against_the_rest(
    table: "Table", measure: Callable[[Any], Record], watch_time: bool
) -> dict[str, Record]:
    """A record a class, under one progress bar. Two classes need only one record."""
    classes = list(enumerate(table.classes))[1 if len(table.classes) == 2 else 0 :]
    records: dict[str, Record] = {}
    start = monotonic()

    def follow(task: str) -> AbstractContextManager[_progress.Update]:
        """Only the distances count: the rest takes time linear in the rows."""
        nonlocal start
        if "distances" not in task:
            return nullcontext(lambda _: update(len(records) / len(classes)))
        if not records:
            start = monotonic()
        return nullcontext(advance)

    def advance(share_of_class: float) -> None:
        nonlocal watch_time
        share = (len(records) + share_of_class) / len(classes)
        elapsed = monotonic() - start
        if (
            watch_time
            and elapsed >= _SETTLING_SECONDS
            and 0 < share < min(1, elapsed / SLOW_SECONDS)
        ):
            watch_time = False
            terminal.say(
                "note",
                f"the exact distances will take about {elapsed / share / 60:,.0f} min; "
                "--estimate samples them, in time linear in the rows",
            )
        update(share)

    with _progress.task("Separation") as update, _progress.listening(follow):
        for number, name in classes:
            records[name] = measure(table.labels == number)
            advance(0.0)
    return records


def _describe(table: "Table", sizes: list[int], records: dict[str, Record]) -> str:
    n_rows, width = table.features.shape
    features = f"{_text.counted(width, 'feature')}: {_text.listed(table.columns)}"
    lines = [_text.wrapped(f"{n_rows:,} rows, {features}"), ""]
    if len(table.classes) == 2:
        sides = [
            f"{name!r} ({size:,} rows)" for name, size in zip(table.classes, sizes, strict=True)
        ]
        lines.append(f"Class {sides[0]} against {sides[1]}")
        lines += _text.aligned(*separation_table({"": records[table.classes[1]]}, sizes))
    else:
        lines.append("Each class against the rest")
        lines += _text.aligned(*separation_table_by_class(records))
    if not all(record.get("converged", True) for record in records.values()):
        lines += ["", "The sampled distances did not converge; read their errors with caution."]
    return "\n".join(lines)
