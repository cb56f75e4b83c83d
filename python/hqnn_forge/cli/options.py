"""The arguments and options that several subcommands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import terminal

if TYPE_CHECKING:
    from hqnn_forge._tables import Table

TableFile = Annotated[
    Path, typer.Argument(metavar="FILE", help="A CSV, TSV, Parquet or .npz table.")
]
Label = Annotated[
    str, typer.Option("--label", metavar="COLUMN", help="The column, or array, of class labels.")
]
TARGETS = typer.Option(
    "--label", metavar="COLUMN", help="The column, or array, of classes or real targets."
)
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
FigureFile = Annotated[
    Path | None,
    typer.Option(
        "--out", metavar="FILE", help="Save plots and table as .png, .pdf or .svg, or .json."
    ),
]


def count(text: str, minimum: int = 1) -> Any:
    return typer.Option(metavar="N", min=minimum, help=text)


def check_models_and_jobs(models: list[str], jobs: int | None) -> None:
    if len(set(models)) < len(models):
        raise ValueError(f"each MODEL must be given once, got {' '.join(models)}")
    if jobs == 0:
        raise ValueError("--jobs must be a number of cores, or -1 for all; got 0")


def load_table(
    file: Path,
    label: str | None,
    drop: list[str] | None,
    decimal_comma: bool,
    *,
    stream: bool = False,
    takes_real_targets: bool = False,
) -> "Table":
    """Read the table that the options describe. Call it inside `terminal.working()`."""
    from hqnn_forge._tables import read_table

    table = read_table(
        file,
        label,
        drop=drop or (),
        decimal_comma=decimal_comma,
        stream=stream,
        takes_real_targets=takes_real_targets,
    )
    for text in table.notes:
        terminal.note(text)
    return table
