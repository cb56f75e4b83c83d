"""``hqnn-forge diagnose``: the full report on a model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from . import options, terminal
from .model_file import loaded_model


def diagnose(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="file.py:name or package.module:name, of a model or a function that returns one.",
        ),
    ],
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model's inputs: a CSV, TSV, Parquet or .npz table."),
    ] = None,
    label: options.OptionalLabel = None,
    drop: options.Drop = None,
    decimal_comma: options.DecimalComma = False,
    likelihood: Annotated[
        Literal["bernoulli", "categorical", "gaussian"] | None,
        typer.Option(help="What the model's outputs mean; the first two read logits."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the report, as .json.")
    ] = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
) -> None:
    """Measure a model's circuit, gradients and capacity."""
    from hqnn_forge.report.result import check_suffix

    if data is None and (label is not None or drop or decimal_comma):
        raise ValueError("--label, --drop and --decimal-comma describe a table; pass --data too")
    if out is not None:
        check_suffix(out)
        options.check_folder(out)
    with terminal.working():
        X = y = None
        if data is not None:
            table = options.load_table(data, label, drop, decimal_comma)
            X, y = table.features, table.label_names()
        with loaded_model(model, seed) as module:
            from hqnn_forge.report import diagnose as run

            report = run(module, X, y, seed=seed, likelihood=likelihood)
    if out is not None:
        report.save(out)
    terminal.show(report, report.to_dict(), as_json)
