"""Results go to standard output; progress, notes and errors go to standard error."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from hqnn_forge import _json, _progress
from hqnn_forge._text import printable

from .progress import display


def say(kind: str, text: str) -> None:
    """One line on standard error."""
    line = " ".join(part.strip() for part in text.splitlines())
    print(f"{kind}: {printable(line)}", file=sys.stderr, flush=True)


def note(text: str) -> None:
    """Tell the user something once the work has succeeded, so that an error stays one line."""
    warnings.warn(text, _Note, stacklevel=2)


def show(text: object, record: Any, as_json: bool) -> None:
    """Print a result: `text` for people, or `record` as strict JSON."""
    encoding = sys.stdout.encoding
    result = _json.dumps(record) if as_json else str(text)
    print(result.encode(encoding, "backslashreplace").decode(encoding), flush=True)


@contextmanager
def working() -> Iterator[None]:
    """The block in which a command computes: long tasks show progress, and nothing that the
    block prints, as a user's model file may, reaches standard output."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", _Note)
        with _output_diverted(), _progress.listening(display):
            yield
    for warning in dict.fromkeys((w.category is _Note, str(w.message)) for w in caught):
        say("note" if warning[0] else "warning", warning[1])


class _Note(UserWarning):
    pass


@contextmanager
def _output_diverted() -> Iterator[None]:
    # Compiled code and child processes write to the descriptor, and never see `sys.stdout`.
    stdout = sys.stdout
    stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
