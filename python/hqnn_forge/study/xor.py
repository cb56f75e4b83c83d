"""The XOR study of Incudini et al. (arXiv:2212.11826), with the baselines that it leaves out."""

import os
from contextlib import closing

import pandas as pd

from hqnn_forge import _core, _progress
from hqnn_forge._checks import check_count
from hqnn_forge._files import replacing

from . import _workers
from ._figures import save_figures
from ._folder import METHODS, Folder
from .grid import XorGrid


def xor_study(
    out: str | os.PathLike[str],
    grid: XorGrid | None = None,
    *,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Run a study, or the part of it that is still missing, and write its tables and figures.

    Parameters
    ----------
    out : path
        The study's folder. Each run is saved there as it finishes.
    grid : XorGrid, optional
        By default the paper's. A folder that was made with another grid is refused.
    n_jobs : int, optional
        The number of local processes, by default one for each core. No result depends on it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then do the runs.

    Returns
    -------
    pandas.DataFrame
        What ``results.csv`` holds: a row for each run and method.
    """
    if n_jobs is not None and scheduler is not None:
        raise ValueError("n_jobs counts local processes, so it cannot go with a scheduler")
    n_jobs = _core.thread_count() if n_jobs is None else check_count("n_jobs", n_jobs)
    folder = Folder(out, grid or XorGrid())
    if missing := folder.missing_cells():
        n_cells = len(folder.grid.cells())
        finished = (
            _workers.on_this_machine(folder.grid, missing, n_jobs)
            if scheduler is None
            else _workers.on_cluster(folder.grid, missing, scheduler)
        )
        with (
            closing(finished),
            _progress.task(f"{n_cells:,} runs") as update,
            _progress.listening(None),  # no bar for each run
        ):
            for done, (cell, outcome) in enumerate(finished, n_cells - len(missing) + 1):
                folder.save(cell, outcome)
                update(done / n_cells)

    results = _results(folder)
    summary = _summary(results)
    for file, table in {folder.results: results, folder.summary: summary}.items():
        with replacing(file) as stream:
            table.to_csv(stream, index=False)
    save_figures(folder, summary)
    return results


def _results(folder: Folder) -> pd.DataFrame:
    rows = []
    for cell in folder.grid.cells():
        outcome = folder.load(cell)
        for index, method in enumerate(METHODS):
            rows.append(
                {
                    **cell._asdict(),
                    "method": method,
                    "train_accuracy": outcome.train_accuracy[index],
                    "test_accuracy": outcome.test_accuracy[index],
                    "final_loss": outcome.losses[-1],
                    "final_relative_drift": outcome.relative_drift[-1],
                    "kept_epochs": len(outcome.kept_epochs),
                }
            )
    return pd.DataFrame(rows)


def _summary(results: pd.DataFrame) -> pd.DataFrame:
    """The accuracies' mean, standard deviation and standard error over the repeats."""
    columns = {
        f"{part}_accuracy_{statistic}": (f"{part}_accuracy", statistic)
        for part in ("train", "test")
        for statistic in ("mean", "std", "sem")
    }
    groups = results.groupby(["features", "noise", "layers", "method"], sort=False, as_index=False)
    return groups.agg(**columns)
