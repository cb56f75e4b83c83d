"""The report that `diagnose` returns, and what it shares with a comparison."""

import copy
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from hqnn_forge import _json
from hqnn_forge._files import REPORT_SUFFIXES, check_destination, replacing

from . import text
from .parts import circuit_reports
from .sections import SECTIONS

FORMAT_VERSION = 2  # the first has no `circuits`, and is read as it is


class Document(ABC):
    """Figures in strict JSON types, from which the text and the page are made when asked for."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._content: dict[str, Any] = _json.strict({"format_version": FORMAT_VERSION, **content})

    @abstractmethod
    def _html(self, *, whole_page: bool) -> str: ...

    @abstractmethod
    def _check(self) -> None:
        """Raise, in any way, if the content is not complete."""

    def _repr_html_(self) -> str:
        return self._html(whole_page=False)

    def to_dict(self) -> dict[str, Any]:
        """A copy of the content in strict JSON types.

        Infinite and undefined values are the strings ``"inf"`` and ``"nan"``. A report's section
        that does not apply is left out, and named with the reason under ``"skipped"``.
        """
        return copy.deepcopy(self._content)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write one self-contained ``.html`` page or a ``.json`` file, completely or not at all."""
        as_page = check_destination(file, REPORT_SUFFIXES) == ".html"
        with replacing(file) as stream:
            body = self._html(whole_page=True) if as_page else _json.dumps(self._content)
            stream.write(f"{body}\n".encode())

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Self:
        """Read a ``.json`` file that `save` wrote.

        Raises
        ------
        ValueError
            If the file is damaged, holds something else, or has a later format version.
        """
        stored = Path(file).read_bytes()
        try:
            content = json.loads(stored)
            if (version := content["format_version"]) in range(1, FORMAT_VERSION + 1):
                document = cls(content)
                document._check()
                return document
        except Exception as error:  # damage shows as many kinds, wherever a value is first used
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{file} is damaged or is not a {cls.__name__} saved as JSON: {cause}"
            ) from error
        raise ValueError(
            f"{file} has format_version {version!r}, but this hqnn-forge reads 1 to "
            f"{FORMAT_VERSION}; a later format needs a later release"
        )


class Report(Document):
    """A model's diagnosis, made by `diagnose`. Print it, show it in a notebook, or save it."""

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Gravest first, each with its ``code``, ``severity``, ``message`` and ``evidence``."""
        return copy.deepcopy(list(self._content["findings"]))

    def __repr__(self) -> str:
        return text.report(self._content)

    def _html(self, *, whole_page: bool) -> str:
        from . import page

        return page.report(self._content, whole_page)

    def _check(self) -> None:
        content = self._content
        several = circuit_reports(content)
        needed = [(own, "plot_data") for own in (content, *several)]
        if content["format_version"] > 1:
            needed.append((content, "circuits"))
        for section in (section for section in SECTIONS if section.is_required):
            owners = several if several and not section.is_of_model else [content]
            needed += [(own, section.name) for own in owners]
        for own, name in needed:
            if name not in own and name not in own["skipped"]:
                raise KeyError(name)
        str(self)
