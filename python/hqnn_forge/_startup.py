"""Faster imports, for processes that are ours alone: the command's, and a study's workers."""

import gc
import importlib
import sys


def load(*modules: str) -> None:
    """Import these, and hide all that exists by then from the garbage collector.

    Its passes over torch and PennyLane, during the imports and at exit, are a third of a short run.
    Call this before any code of the user's, whose objects must still be finalised.
    """
    if all(module in sys.modules for module in modules):
        return
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()
