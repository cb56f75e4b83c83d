"""Saving files so that a crash or a full disk never leaves one half-written."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".json")
REPORT_SUFFIXES = (".html", ".json")


def check_destination(file: str | os.PathLike[str], suffixes: Sequence[str]) -> str:
    """The file's suffix in lower case, if it is one of `suffixes` and the place can take a file."""
    suffix = Path(file).suffix.lower()
    if suffix not in suffixes:
        choices = f"{', '.join(suffixes[:-1])} or {suffixes[-1]}"
        raise ValueError(f"cannot save {file}: the name must end in {choices}")
    _target(file)
    return suffix


@contextmanager
def replacing(file: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary stream whose content takes the place of `file` once the block has succeeded."""
    target = _target(file)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:  # it names the draft or, on a full disk, no file at all
        raise type(error)(f"cannot save {file}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)


def _target(file: str | os.PathLike[str]) -> Path:
    target = Path(file).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {file}: the folder {target.parent} does not exist")
    if target.is_dir():
        raise IsADirectoryError(f"cannot save {file}: it is a folder")
    return target
