"""Finds the model that ``file.py:name`` or ``package.module:name`` stands for."""

import importlib
import operator
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from hqnn_forge import _startup


@contextmanager
def loaded_model(reference: str, seed: int) -> Iterator[Any]:
    """The model. An error in the user's code, also within the block, becomes a `ValueError`."""
    with _loaded(reference, seed) as (target, file):
        try:
            model = target() if _is_factory(target) else target
        except (Exception, SystemExit) as error:
            raise _blamed(error, reference, file) from error
        yield model


@dataclass(frozen=True)
class Builder:
    """Calls the function that a reference names. In a worker process, it first loads it again."""

    reference: str
    seed: int
    folder: Path = field(default_factory=Path.cwd)

    @contextmanager
    def loaded(self) -> Iterator[None]:
        """As for `loaded_model`."""
        with _loaded(self.reference, self.seed) as (target, _):
            if not _is_factory(target):
                raise ValueError(
                    f"{self.reference} must be a function that returns a new model, got "
                    f"{type(target).__name__}; one that exists may have seen the test rows"
                )
            _factories[self] = target
            yield

    def __call__(self) -> Any:
        if self not in _factories:
            from hqnn_forge._engine import keeping_random_state

            with (
                keeping_random_state(),
                redirect_stdout(sys.stderr),
                chdir(self.folder),
                self.loaded(),
            ):
                pass
        return _factories[self]()


_factories: dict[Builder, Callable[[], Any]] = {}


@contextmanager
def _loaded(reference: str, seed: int) -> Iterator[tuple[Any, str | None]]:
    """What the reference names, and its file."""
    source, _, name = reference.rpartition(":")
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"MODEL must be file.py:name or package.module:name, got {reference!r}")
    is_file = source.lower().endswith(".py")
    if is_file and not Path(source).is_file():
        raise FileNotFoundError(f"{source}: no such file")

    _startup.load("torch", "pennylane")
    _seed_globally(seed)
    with _as_script(source, Path(source).resolve().parent if is_file else Path.cwd()):
        try:
            module = _run_file(Path(source)) if is_file else importlib.import_module(source)
        except (Exception, SystemExit) as error:
            raise _blamed(error, source, str(Path(source).resolve())) from error
        try:
            target = operator.attrgetter(name)(module)
        except AttributeError:
            raise ValueError(f"{source} defines no {name!r}") from None
        try:
            yield target, module.__file__
        except (Exception, SystemExit) as error:
            refused = isinstance(error, ValueError | TypeError | MemoryError)
            if refused and _line_in(error, module.__file__) is None:
                raise  # one of the package's own messages
            raise _blamed(error, source, module.__file__) from error


def _seed_globally(seed: int) -> None:
    """Makes a model with freshly drawn weights the same in every run."""
    import numpy as np
    import torch

    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)


@contextmanager
def _as_script(source: str, folder: Path) -> Iterator[None]:
    """As under ``python file.py``, the code imports its neighbours and sees no arguments."""
    saved = sys.path, sys.argv
    sys.path, sys.argv = [str(folder), *sys.path], [source]
    try:
        yield
    finally:
        sys.path, sys.argv = saved


def _run_file(file: Path) -> ModuleType:
    # Not "__main__", which would start the file's training; not its stem, which may be taken.
    module = sys.modules["__model__"] = ModuleType("__model__")
    module.__file__ = str(file.resolve())
    exec(compile(file.read_bytes(), module.__file__, "exec"), vars(module))
    return module


def _is_factory(target: Any) -> bool:
    import pennylane as qml
    import torch

    return callable(target) and not isinstance(target, torch.nn.Module | qml.QNode)


def _line_in(error: BaseException, file: str | None) -> int | None:
    """The last line of `file` that the error passed through."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    return lines[-1] if lines else None


def _blamed(error: BaseException, source: str, file: str | None) -> ValueError:
    line = _line_in(error, file)
    place = source if line is None else f"{source}, line {line}"
    return ValueError(f"{place}: {type(error).__name__}: {error}")
