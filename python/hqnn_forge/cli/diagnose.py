"""``hqnn-forge diagnose``: the full report on a model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from hqnn_forge._files import REPORT_SUFFIXES, check_destination

from . import options, terminal
from .model_file import loaded_model


def diagnose(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="file.py:name or package.module:name, of a model or a function that returns one. "
            "Several are compared.",
        ),
    ],
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model's inputs: a CSV, TSV, Parquet or .npz table."),
    ] = None,
    label: Annotated[str | None, options.TARGETS] = None,
    drop: options.Drop = None,
    decimal_comma: options.DecimalComma = False,
    likelihood: Annotated[
        Literal["bernoulli", "categorical", "gaussian"] | None,
        typer.Option(help="What the model's outputs mean; the first two read logits."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the report, as .html or .json.")
    ] = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", help="Threads; by default one for each core."),
    ] = None,
) -> None:
    """Say what is wrong with a model, or compare several."""
    if data is None and (label is not None or drop or decimal_comma):
        raise ValueError("--label, --drop and --decimal-comma describe a table; pass --data too")
    options.check_models_and_jobs(models, jobs)
    if out is not None:
        check_destination(out, REPORT_SUFFIXES)
    with terminal.working():
        X = y = None
        if data is not None:
            table = options.load_table(data, label, drop, decimal_comma, takes_real_targets=True)
            X, y = table.features, table.targets()
        reports = {}
        for model in models:
            with loaded_model(model, seed) as module:
                from hqnn_forge.report import diagnosis

                if len(models) == 1:
                    run = diagnosis.diagnose
                    reports[model] = run(
                        module, X, y, seed=seed, likelihood=likelihood, n_jobs=jobs
                    )
                else:  # one at a time, so that an error names its own file
                    alone = diagnosis.compare(
                        {model: module}, X, y, seed=seed, likelihood=likelihood, n_jobs=jobs
                    )
                    reports |= alone.reports
        result = diagnosis.comparison_of(reports) if len(models) > 1 else reports[models[0]]
        if out is not None:
            result.save(out)
    terminal.show(result, result.to_dict(), as_json)
