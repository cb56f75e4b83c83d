"""NumPy's ``.npz`` archives. An array stands for a column, a matrix for several."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .source import Block, Roles, Source, not_numeric


class ArchiveFile(Source):
    def __init__(self, file: Path) -> None:
        self._file = file
        self._arrays: dict[int, NDArray[Any]] = {}
        with file.open("rb") as stream:
            try:
                members = zipfile.ZipFile(stream).namelist()
            except Exception as error:  # damage raises many kinds, in zipfile, zlib and NumPy
                raise ValueError(
                    "the file is not a .npz archive; save it with numpy.savez"
                ) from error
        self.names = [name.removesuffix(".npy") for name in members]

    def feature_names(self, roles: Roles) -> list[str]:
        names = []
        for column in roles.features:
            name, width = self.names[column], self._matrix(column).shape[1]
            names += [name] if width == 1 else [f"{name}[{i}]" for i in range(width)]
        return names

    def blocks(self, roles: Roles, stream: bool) -> Iterator[Block]:
        first = roles.features[0]
        n_rows = len(self._matrix(first))
        for column in roles.features if roles.label is None else [*roles.features, roles.label]:
            name, values = self.names[column], self._matrix(column)
            if column != roles.label and values.dtype.kind not in "biuf":
                raise not_numeric(name, "text" if values.dtype.kind in "SU" else values.dtype)
            if len(values) != n_rows:
                raise ValueError(
                    f"array {name!r} has {len(values):,} rows, but {self.names[first]!r} has "
                    f"{n_rows:,}; leave out arrays that are no features with --drop"
                )
        yield Block(self._features(roles), self._labels(roles), share_read=1.0)

    def cell(self, roles: Roles, row: int, feature: int) -> str:
        return str(self._features(roles)[row, feature])

    def _features(self, roles: Roles) -> NDArray[np.float64]:
        return np.hstack([self._matrix(column) for column in roles.features], dtype=np.float64)

    def _labels(self, roles: Roles) -> NDArray[Any] | None:
        if roles.label is None:
            return None
        values = self._matrix(roles.label)
        if values.shape[1] != 1:
            name = self.names[roles.label]
            raise ValueError(f"array {name!r} must hold one label a row, got shape {values.shape}")
        if values.dtype.kind == "V":
            raise ValueError(f"array {self.names[roles.label]!r} must hold labels, got records")
        labels = values[:, 0]
        return np.strings.decode(labels) if labels.dtype.kind == "S" else labels.astype(str)

    def _matrix(self, column: int) -> NDArray[Any]:
        """An array with its rows first. It is read on first use, so a dropped one never is."""
        if column not in self._arrays:
            name = self.names[column]
            try:
                with np.load(self._file, allow_pickle=False) as archive:
                    values = np.asarray(archive[name])
            except Exception as error:
                hint = "; save text with .astype(str)" if "pickle" in str(error) else ""
                raise ValueError(f"array {name!r} cannot be read: {error}{hint}") from error
            if values.ndim not in (1, 2):
                raise ValueError(
                    f"array {name!r} must have one or two dimensions, got shape {values.shape}; "
                    "reshape it, or leave it out with --drop"
                )
            self._arrays[column] = values[:, None] if values.ndim == 1 else values
        return self._arrays[column]
