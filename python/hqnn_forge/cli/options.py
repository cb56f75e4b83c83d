"""The arguments and options that several subcommands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import terminal

if TYPE_CHECKING:
    from hqnn_forge._tables import Table

TableFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="A CSV, TSV, Parquet or .npz table.")
]
_LABEL = typer.Option("--label", metavar="COLUMN", help="The column, or array, of class labels.")
Label = Annotated[str, _LABEL]
OptionalLabel = Annotated[str | None, _LABEL]
Drop = Annotated[
    list[str] | None,
    typer.Option("--drop", metavar="COLUMN", help="Leave out a column, such as an id. Repeatable."),
]
DecimalComma = Annotated[
    bool, typer.Option("--decimal-comma", help="The file writes one and a half as 1,5.")
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON to standard output.")]
Seed = Annotated[
    int,
    typer.Option("--seed", metavar="N", min=0, max=2**32 - 1, help="Seed of every random draw."),
]


def load_table(
    file: Path,
    label: str | None,
    drop: list[str] | None,
    decimal_comma: bool,
    *,
    stream: bool = False,
) -> "Table":
    """Read the table that the options describe. Call it inside `terminal.working()`."""
    from hqnn_forge._tables import read_table

    table = read_table(file, label, drop=drop or (), decimal_comma=decimal_comma, stream=stream)
    for text in table.notes:
        terminal.note(text)
    return table
