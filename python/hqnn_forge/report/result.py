"""The report that `diagnose` returns."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hqnn_forge import _json
from hqnn_forge._files import replacing

from .text import render

FORMAT_VERSION = 1


class Report:
    """A model's diagnosis, made by `diagnose`. Print it, or take it as a dict or a file."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._content: dict[str, Any] = _json.strict({"format_version": FORMAT_VERSION, **content})

    def __repr__(self) -> str:
        return render(self._content)

    def to_dict(self) -> dict[str, Any]:
        """A copy of the report in strict JSON types.

        Infinite and undefined values are the strings ``"inf"`` and ``"nan"``. A section that
        does not apply is left out, and named with the reason under ``"skipped"``.
        """
        return copy.deepcopy(self._content)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the report to a ``.json`` file, completely or not at all."""
        check_suffix(file)
        with replacing(file) as stream:
            stream.write(f"{_json.dumps(self._content)}\n".encode())


def check_suffix(file: str | os.PathLike[str]) -> None:
    if Path(file).suffix.lower() != ".json":
        raise ValueError(f"a report's file name must end in .json, got {os.fspath(file)!r}")
