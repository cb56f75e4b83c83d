"""``hqnn-forge ablate``: whether a model's circuit helps on a table."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from hqnn_forge._files import FIGURE_SUFFIXES, check_destination

from . import options, terminal
from .model_file import Builder


def ablate(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="file.py:name or package.module:name, of a function that returns a new model. "
            "Several are compared.",
        ),
    ],
    data: Annotated[
        Path,
        typer.Option(metavar="FILE", help="The model's inputs: a CSV, TSV, Parquet or .npz table."),
    ],
    label: Annotated[str, options.TARGETS],
    drop: options.Drop = None,
    decimal_comma: options.DecimalComma = False,
    epochs: Annotated[int, options.count("Epochs of training.")] = 30,
    lr: Annotated[float, typer.Option(metavar="RATE", help="Adam's first learning rate.")] = 0.03,
    batch_size: Annotated[int, options.count("Rows in a batch.")] = 32,
    folds: Annotated[int, options.count("Cross-validation folds.", minimum=2)] = 5,
    out: options.FigureFile = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
    jobs: Annotated[
        int | None,
        typer.Option(metavar="N", help="Trainings at once; by default one for each core."),
    ] = None,
) -> None:
    """Train a model with and without its circuit, beside classical baselines."""
    options.check_models_and_jobs(models, jobs)
    if out is not None:
        check_destination(out, FIGURE_SUFFIXES)
    with terminal.working():
        table = options.load_table(data, label, drop, decimal_comma, takes_real_targets=True)
        builders = {model: Builder(model, seed) for model in models}
        from hqnn_forge import study

        with ExitStack() as stack:
            for builder in builders.values():
                stack.enter_context(builder.loaded())
            ablation = study.ablate(
                builders if len(models) > 1 else builders[models[0]],
                table.features,
                table.targets(),
                epochs=epochs,
                lr=lr,
                batch_size=batch_size,
                folds=folds,
                seed=seed,
                n_jobs=jobs,
            )
        if ablation.settings["folds"] < folds:
            terminal.note(f"the smallest class allows only {ablation.settings['folds']} folds")
        if out is not None:
            ablation.save(out)
    terminal.show(ablation, ablation.to_dict(), as_json)
