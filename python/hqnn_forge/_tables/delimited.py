"""CSV, TSV and other delimited text.

DuckDB finds the separator and splits the rows. It gets no say in types or in where the table
starts, because its guesses there skip rows and turn text into numbers without a word.
"""

import statistics
from collections.abc import Iterator
from pathlib import Path

from .database import Connection, fetch, literal_path, selection
from .source import Block, Roles, Source, as_number, folded

# Padding and the lenient mode admit titles, blank lines and mixed line ends. What they would hide
# (short rows, long rows, an open quote) is caught as missing cells or by `_damage`.
_OPTIONS = """header = false, comment = '', quote = '"', escape = '"', null_padding = true,
    strict_mode = false, parallel = false"""
_HEAD_ROWS = 100
_SPARE_COLUMNS = 4  # beyond the widest row that DuckDB sampled, to catch a later, longer one
_OPEN_QUOTE = -1


class DelimitedFile(Source):
    def __init__(
        self, connection: Connection, file: Path, label: str | None, decimal_comma: bool
    ) -> None:
        self._connection = connection
        self._decimal_comma = decimal_comma
        path = literal_path(file)
        [(separator, width)] = connection.execute(
            f"SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar = true, {_OPTIONS})",
            [path],
        ).fetchall()
        # DuckDB keeps what it has read until it reaches this limit, by default most of the memory.
        connection.execute(f"SET memory_limit = '{200 + width // 4} MB'")
        columns = [f"c{i}" for i in range(width + _SPARE_COLUMNS)]
        self._parameters = {
            "path": path,
            "separator": separator,
            "columns": dict.fromkeys(columns, "VARCHAR"),
        }
        self._all_rows = f"""
            FROM read_csv($path, delim = $separator, columns = $columns, auto_detect = false,
                hive_partitioning = false, {_OPTIONS})
            WHERE coalesce({", ".join(f"nullif(trim({c}), '')" for c in columns)}) IS NOT NULL"""
        head = self._run(f"{self._all_rows} LIMIT {_HEAD_ROWS}").fetchall()
        self.names, n_above = _header([[(c or "").strip() for c in row] for row in head], label)
        self._rows = f"FROM ({self._all_rows} OFFSET {n_above})"
        if n_above == 0:
            self.notes = ["the file has no header, so its columns are named 1, 2, 3, ..."]
        elif "0" in self.names[:1] and "1" in self.names:
            self.notes = ["the row that begins 0, 1 is read as the header"]

    def blocks(self, roles: Roles, stream: bool) -> Iterator[Block]:
        # With decimal commas a point may separate thousands, so it must not pass for a number.
        text = "translate(#{}, ',.', '.!')" if self._decimal_comma else "#{}"
        cells = selection(roles, f"TRY_CAST({text} AS DOUBLE)")
        result = self._run(f"SELECT {cells}, {self._damage(roles)} AS damage {self._rows}")
        n_read = 0
        for block, columns in fetch(result, roles, stream):
            for row in columns["damage"].nonzero()[0][:1]:
                column, where = columns["damage"][row], f"data row {n_read + row + 1:,}"
                if column == _OPEN_QUOTE:
                    raise ValueError(f"{where} opens a quote that runs on over the following rows")
                raise ValueError(f"{where} has a value in column {column}, which has no name")
            n_read += len(block.features)
            yield block

    def cell(self, roles: Roles, row: int, feature: int) -> str:
        query = f"SELECT c{roles.features[feature]} {self._rows} LIMIT 1 OFFSET {row}"
        return self._run(query).fetchall()[0][0] or ""

    def _damage(self, roles: Roles) -> str:
        """SQL for what is wrong with a row's shape: 0, `_OPEN_QUOTE` or a stray cell's column."""
        cases = [f"WHEN trim(c{i}) <> '' THEN {i + 1}" for i in roles.unnamed]
        n_named = sum(map(bool, self.names))
        cases += [
            f"""WHEN contains(c{i}, chr(10)) AND len(split(c{i}, $separator)) >= {n_named}
                THEN {_OPEN_QUOTE}"""
            for i in sorted(set(range(len(self.names))) - {*roles.features, *roles.unnamed})
        ]
        return f"CASE {' '.join(cases)} ELSE 0 END"

    def _run(self, query: str) -> Connection:
        return self._connection.execute(query, self._parameters)


def _header(head: list[list[str]], label: str | None) -> tuple[list[str], int]:
    """The columns' names, and how many of the first rows are titles or the header itself.

    The header is the first row that names the label, or else the first that spans the table.
    Where that row is data, the columns are named 1, 2, 3, ... and no row is skipped.
    """
    if not head:
        raise ValueError("the file is empty")
    filled = [[cell for cell in row if cell] for row in head]
    width = statistics.median_high(map(len, filled))
    several = [i for i, cells in enumerate(filled) if len(cells) >= min(2, width)]
    spanning = [i for i in several if len(filled[i]) >= width - 1]  # an index has no name
    naming = []
    if label is not None and as_number(label) is None:
        naming = [i for i in spanning if folded(label) in map(folded, filled[i])]
    at = (naming or spanning)[0]
    if not naming and _is_data(filled[at]):
        n_columns = max(i + 1 for row in head for i, cell in enumerate(row) if cell)
        return [str(i + 1) if i < n_columns else "" for i in range(len(head[0]))], 0
    for row, cells in enumerate(filled[:at]):
        if len(cells) >= width and _is_data(cells):
            raise ValueError(f"row {row + 1} looks like data, but stands above the header")
    return head[at], at + 1


def _is_data(cells: list[str]) -> bool:
    """Whether at least half of a row is numbers, other than pandas' names 0, 1, 2, ..."""
    numbers = [cell for cell in cells if as_number(cell.replace(",", ".")) is not None]
    counting = len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]
    return 2 * len(numbers) >= len(cells) and not counting
