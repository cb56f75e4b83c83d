"""Registers the subcommands, and turns their errors into an exit status."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from . import terminal
from .ablate import ablate
from .diagnose import diagnose
from .path_kernel import path_kernel
from .separation import separation
from .xor_study import xor_study

BAD_INPUT = 2
INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.command()(diagnose)
app.command()(ablate)
app.command()(separation)
app.command()(path_kernel)
app.command()(xor_study)


@app.callback(invoke_without_command=True)
def _top_level(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    cmake_dir: Annotated[
        bool, typer.Option("--cmake-dir", help="Print the folder for find_package(hqnn CONFIG).")
    ] = False,
) -> None:
    """Diagnose hybrid quantum models and the data they learn from."""
    if version:
        from importlib import metadata

        print(f"hqnn-forge {metadata.version('hqnn-forge')}")
    elif cmake_dir:
        from hqnn_forge import _core

        print(Path(_core.__file__).parent / "lib/cmake/hqnn")
    elif context.invoked_subcommand is None:
        print(context.get_help())
    else:
        return
    raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    try:
        status = typer.main.get_command(app).main(
            arguments, prog_name="hqnn-forge", standalone_mode=False
        )
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except typer.TyperException as error:
        terminal.say("error", f"{error.format_message()} (see --help)")
        return BAD_INPUT
    except (ValueError, TypeError, OSError, MemoryError) as error:
        terminal.say("error", str(error) or type(error).__name__)
        return BAD_INPUT
    return int(status or 0)
