"""``hqnn-forge path-kernel``: whether the quantum path kernel helps on a table."""

from typing import Annotated

from hqnn_forge import _startup
from hqnn_forge._files import FIGURE_SUFFIXES, check_destination

from . import options, terminal


def path_kernel(
    file: options.TableFile,
    label: options.Label,
    drop: options.Drop = None,
    decimal_comma: options.DecimalComma = False,
    qubits: Annotated[int, options.count("Reduce a wider table to N principal components.")] = 4,
    layers: Annotated[int, options.count("Layers of the circuit.")] = 10,
    epochs: Annotated[int, options.count("Epochs of training.")] = 200,
    folds: Annotated[int, options.count("Cross-validation folds.", minimum=2)] = 5,
    max_rows: Annotated[int, options.count("Subsample a longer table to this many rows.")] = 2000,
    out: options.FigureFile = None,
    as_json: options.Json = False,
    seed: options.Seed = 0,
) -> None:
    """Compare the quantum path kernel with a classical SVM."""
    import numpy as np

    from hqnn_forge import study

    if out is not None:
        check_destination(out, FIGURE_SUFFIXES)
    with terminal.working():
        table = options.load_table(file, label, drop, decimal_comma)
        _startup.load("hqnn_forge.study.contest")
        contest = study.kernel_contest(
            table.features,
            np.array(table.classes)[table.labels],
            qubits=qubits,
            layers=layers,
            epochs=epochs,
            folds=folds,
            max_rows=max_rows,
            seed=seed,
        )
        if (n_used := sum(contest.class_sizes.values())) < contest.n_rows:
            terminal.note(f"{n_used:,} of {contest.n_rows:,} rows were used; see --max-rows")
        if contest.settings["folds"] < folds:
            terminal.note(f"the smallest class allows only {contest.settings['folds']} folds")
        if out is not None:
            contest.save(out)
    terminal.show(contest, contest.to_dict(), as_json)
