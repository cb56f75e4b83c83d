"""What the results of a kernel contest and of an ablation share."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from hqnn_forge import _json
from hqnn_forge._files import FIGURE_SUFFIXES, check_destination, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Outcome(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def figure(self) -> "Figure": ...

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write `figure` as ``.png``, ``.pdf`` or ``.svg``, or `to_dict` as ``.json``."""
        kind = check_destination(file, FIGURE_SUFFIXES)[1:]
        with replacing(file) as stream:
            if kind == "json":
                stream.write(_json.dumps(self.to_dict()).encode())
            else:
                self.figure().savefig(stream, format=kind, dpi=100)
