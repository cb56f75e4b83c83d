"""DuckDB as a reader of local files and nothing more.

Paths are bound as parameters and columns are called by position, so no text of the user's ever
becomes SQL.
"""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from .source import Block, Roles

Connection = duckdb.DuckDBPyConnection
Columns = dict[str, NDArray[Any]]

_CELLS_PER_BLOCK = 2**20
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,  # a cache would grow with the file
    "temp_directory": "",
}


@contextmanager
def connect() -> Iterator[Connection]:
    """A private database, whose errors leave the block as ordinary Python ones."""
    try:
        with duckdb.connect(config=_SETTINGS) as connection:
            # `query_progress` needs the first; DuckDB would print to standard output.
            connection.execute("SET enable_progress_bar = true")
            connection.execute("SET enable_progress_bar_print = false")
            yield connection
    except duckdb.Error as error:
        if "Invalid unicode" in str(error):
            raise ValueError("the file is not UTF-8 text; save it as CSV UTF-8") from error
        raise ValueError(str(error).partition("\n")[0]) from error
    except RuntimeError as error:
        if "Query interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise


def literal_path(file: Path) -> str:
    """`file` in a form that DuckDB takes neither for a pattern nor for a URL."""
    return glob.escape(str(file.absolute()))


def selection(roles: Roles, as_double: str = "TRY_CAST(#{} AS DOUBLE)") -> str:
    """The select list that `fetch` expects. `as_double` converts the column at a position."""
    items = [f"coalesce({as_double.format(i + 1)}, 'nan') AS x{i}" for i in roles.features]
    if roles.label is not None:
        items.append(f"coalesce(#{roles.label + 1}::VARCHAR, '') AS label")
    return ", ".join(items)


def fetch(result: Connection, roles: Roles, stream: bool) -> Iterator[tuple[Block, Columns]]:
    """The blocks of a running query, each with all the columns that it was made from."""
    share = 0.0
    for columns in _chunks(result, len(roles.features)) if stream else [result.fetchnumpy()]:
        features = np.stack([np.asarray(columns[f"x{i}"]) for i in roles.features], axis=1)
        columns = {name: np.asarray(values) for name, values in columns.items()}
        share = max(share, result.query_progress() / 100)  # negative once the query has ended
        yield Block(features, columns.get("label"), share), columns


def _chunks(result: Connection, width: int) -> Iterator[Any]:
    # Left to DuckDB, a Ctrl-C during this import would be reported as a missing module.
    import pandas  # noqa: F401

    n_vectors = max(1, _CELLS_PER_BLOCK // (width * duckdb.__standard_vector_size__))
    while len(frame := result.fetch_df_chunk(n_vectors)):
        yield frame
