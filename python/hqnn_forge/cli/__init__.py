"""The ``hqnn-forge`` command, a module for each subcommand.

A subcommand is a function that `app` registers. It takes the shared options from `options`, works
inside `terminal.working()`, prints through `terminal.show`, and raises for bad input. It imports
NumPy and all that is heavier in its body, so that ``--help`` stays quick.
"""

from .app import main

__all__ = ["main"]
