"""Saving files so that a crash or a full disk never leaves one half-written."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(file: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary stream whose content takes the place of `file` once the block has succeeded."""
    target = Path(file).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {file}: the folder {target.parent} does not exist")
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
