"""From a file to a checked matrix of features and its labels."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hqnn_forge import _progress

from .archive import ArchiveFile
from .database import connect
from .delimited import DelimitedFile
from .labels import LabelReader
from .parquet import ParquetFile
from .source import Roles, Source, as_number, assign_roles

_LARGE_FILE_BYTES = 2**26
_OTHER_FORMATS = {".arrow", ".feather", ".h5", ".json", ".jsonl", ".npy", ".ods", ".pkl", ".pt"}
_OTHER_FORMATS |= {".xls", ".xlsx", ".zip"}


@dataclass(frozen=True)
class Table:
    """The numbers and labels of a file.

    Attributes
    ----------
    features : ndarray of shape (n_rows, n_features)
        Finite float64 values; a read-only memory map if the file was streamed.
    columns : tuple of str
        The features' names.
    labels : ndarray of shape (n_rows,), or None
        Each row's position in `classes`, so 0/1 for two classes. None if no label was named.
    classes : tuple of str
        The labels in ascending order, each in its most common spelling.
    notes : tuple of str
        What the reader decided that the user should hear of.
    real_targets : ndarray of shape (n_rows,), or None
    """

    features: NDArray[np.float64]
    columns: tuple[str, ...]
    labels: NDArray[np.int16] | None
    classes: tuple[str, ...]
    notes: tuple[str, ...]
    real_targets: NDArray[np.float64] | None = None

    def targets(self) -> NDArray[Any] | None:
        """Each row's real target, or its class: as a number if all are numbers, else by name."""
        if self.labels is None:
            return self.real_targets
        if all(re.fullmatch(r"0|[1-9]\d{0,8}", name) for name in self.classes):
            return np.array(self.classes).astype(np.int64)[self.labels]
        return np.array(self.classes, dtype=object)[self.labels]


def read_table(
    file: str | os.PathLike[str],
    label: str | None = None,
    *,
    drop: Sequence[str] = (),
    decimal_comma: bool = False,
    stream: bool = False,
    takes_real_targets: bool = False,
) -> Table:
    """Read a local CSV, TSV, Parquet or ``.npz`` file.

    Parameters
    ----------
    file : path
        Read as delimited text unless it ends in ``.parquet``, ``.pq`` or ``.npz``.
    label : str, optional
        The column, or array, of class labels. All others are features.
    drop : sequence of str
        Columns to leave out.
    decimal_comma : bool
        Whether delimited text writes one and a half as ``1,5``.
    stream : bool
        Pass the features in blocks to a temporary file, which goes with the result.
        Files above 64 MB are always streamed.
    takes_real_targets : bool
        Whether a label column of measurements gives `real_targets`, in place of `labels`.

    Raises
    ------
    ValueError
        With the file, row and column, for anything that has no single reading.
    """
    path = Path(file)
    if not path.exists():
        raise FileNotFoundError(f"{file}: no such file")
    try:
        with _open(path, label, decimal_comma) as source:
            stream = stream or path.stat().st_size > _LARGE_FILE_BYTES
            roles = assign_roles(source.names, label, drop)
            return _read(source, roles, stream, takes_real_targets, decimal_comma)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from error


@contextmanager
def _open(path: Path, label: str | None, decimal_comma: bool) -> Iterator[Source]:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise ValueError("expected a file, not a folder or a pipe")
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{suffix} files are not read; save the table as CSV, Parquet or .npz")
    if suffix == ".npz":
        yield ArchiveFile(path)
        return
    with connect() as connection:
        if suffix in (".parquet", ".pq"):
            yield ParquetFile(connection, path)
        else:
            yield DelimitedFile(connection, path, label, decimal_comma)


def _read(
    source: Source, roles: Roles, stream: bool, takes_real_targets: bool, decimal_comma: bool
) -> Table:
    columns = tuple(source.feature_names(roles))
    reader = None if roles.label is None else LabelReader(source.names[roles.label])
    held: list[NDArray[Any]] = []  # only the whole column shows whether it holds classes

    def checked_blocks(update: _progress.Update) -> Iterator[NDArray[np.float64]]:
        n_rows = 0
        for block in source.blocks(roles, stream):
            if not np.isfinite(block.features).all():
                row, feature = np.argwhere(~np.isfinite(block.features))[0]
                problem = _problem(source.cell(roles, n_rows + row, feature))
                place = f"data row {n_rows + row + 1:,}, column {columns[feature]!r}"
                raise ValueError(f"{place}: {problem}")
            if takes_real_targets and block.labels is not None:
                held.append(block.labels)
            elif reader is not None and block.labels is not None:
                reader.add(block.labels, n_rows)
            n_rows += len(block.features)
            update(block.share_read)
            yield block.features
        if n_rows == 0:
            raise ValueError("the table has no data rows")

    with _progress.task("Reading") as update:
        if stream:
            features = _on_disk(checked_blocks(update), len(columns))
        else:
            [features] = checked_blocks(update)
    real_targets = None
    if reader is not None and held:
        real_targets = reader.measurements(np.concatenate(held), decimal_comma)
        if real_targets is None:
            reader.add(np.concatenate(held), 0)
    has_classes = reader is not None and real_targets is None
    labels, classes, notes = reader.finish() if reader and has_classes else (None, (), [])
    notes += [f"column {i + 1} is left out as an unnamed row index" for i in roles.index]
    return Table(features, columns, labels, classes, (*source.notes, *notes), real_targets)


def _on_disk(blocks: Iterable[NDArray[np.float64]], width: int) -> NDArray[np.float64]:
    # The file has no name, so the system frees it with the map, however the process ends.
    with tempfile.TemporaryFile() as spool:
        for block in blocks:
            spool.write(np.ascontiguousarray(block).data)
        spool.flush()
        return np.memmap(spool, np.float64, mode="r").reshape(-1, width)


def _problem(cell: str) -> str:
    """Why `cell` is no feature value, and what to do."""
    if not cell.strip():
        return "the value is missing; fill it in, remove the row, or --drop the column"
    number = as_number(cell)
    if number is not None and not np.isfinite(number):
        return f"{cell!r} is not a finite number"
    shown = repr(cell if len(cell) <= 40 else cell[:40] + "...")
    if re.fullmatch(r"\s*[-+]?\d[\d\s]*[.,][\d.,\s]*", cell):
        return (
            f"{shown} is ambiguous; remove any thousands separators. "
            "The decimal mark is a point, or with --decimal-comma a comma"
        )
    return f"{shown} is not a number; correct it, or leave the column out with --drop"
