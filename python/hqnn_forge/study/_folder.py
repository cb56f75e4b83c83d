"""A study's folder: its settings, and a file for each finished cell."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import _json
from hqnn_forge._files import replacing

from .grid import Cell, XorGrid

FORMAT_VERSION = 1
METHODS = (  # in the order of a stored accuracy array
    "path_kernel",
    "unthinned_path_kernel",
    "final_tangent_kernel",
    "untrained_tangent_kernel",
    "trained_circuit",
    "oracle",
)


class Outcome(NamedTuple):
    """What a cell found: the accuracies by method, and the curves by epoch."""

    train_accuracy: NDArray[np.float64]
    test_accuracy: NDArray[np.float64]
    losses: NDArray[np.float64]
    relative_drift: NDArray[np.float64]
    kept_epochs: NDArray[np.int64]


class Folder:
    """Starts a study in `root`, or opens the one there if its settings are the same."""

    def __init__(self, root: str | os.PathLike[str], grid: XorGrid) -> None:
        self.root, self.grid = Path(root), grid
        self.results, self.summary = self.root / "results.csv", self.root / "summary.csv"
        self.figures, self._cells = self.root / "figures", self.root / "cells"
        if self.root.exists() and not self.root.is_dir():
            raise NotADirectoryError(f"{root} is a file, but a study needs a folder")
        file = self.root / "settings.json"
        settings = _json.strict({"format_version": FORMAT_VERSION, **asdict(grid)})
        if file.exists():
            _check_same(file, settings)
        else:
            for taken in filter(
                Path.exists, (self.results, self.summary, self.figures, self._cells)
            ):
                raise FileExistsError(f"{taken} is no part of a study; choose another folder")
            self.root.mkdir(parents=True, exist_ok=True)
            with replacing(file) as stream:
                stream.write(_json.dumps(settings).encode())
        self._cells.mkdir(exist_ok=True)
        self.figures.mkdir(exist_ok=True)

    def missing_cells(self) -> list[Cell]:
        return [cell for cell in self.grid.cells() if not self._file(cell).exists()]

    def save(self, cell: Cell, outcome: Outcome) -> None:
        with replacing(self._file(cell)) as stream:
            np.savez(stream, **outcome._asdict())

    def load(self, cell: Cell) -> Outcome:
        with self._file(cell).open("rb") as stream:
            try:
                with np.lib.npyio.NpzFile(stream) as archive:
                    return self._checked(Outcome(**archive))
            except Exception as error:  # damage raises many kinds, in zipfile and in NumPy
                raise ValueError(
                    f"{stream.name} is damaged ({error}); delete it, and its run is made again"
                ) from error

    def _checked(self, outcome: Outcome) -> Outcome:
        lengths = [len(METHODS)] * 2 + [self.grid.epochs + 1] * 2 + [outcome.kept_epochs.size]
        for name, values, length in zip(Outcome._fields, outcome, lengths, strict=True):
            if values.shape != (length,) or values.dtype.kind not in "fi":
                raise ValueError(f"{name} must hold {length} numbers")
        return outcome

    def _file(self, cell: Cell) -> Path:
        return self._cells / "features{}-noise{}-layers{}-repeat{}.npz".format(*cell)


def _check_same(file: Path, settings: dict[str, object]) -> None:
    try:
        stored = json.loads(file.read_bytes())
        changes = [f"{k} {stored[k]}, not {new}" for k, new in settings.items() if stored[k] != new]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(
            f"{file} does not hold a study's settings; choose another folder"
        ) from error
    if changes:
        raise ValueError(
            f"{file.parent} holds a study with other settings ({'; '.join(changes)}); "
            "repeat its settings to resume it, or choose another folder"
        )
