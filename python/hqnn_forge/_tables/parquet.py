"""Parquet files, whose columns carry their own names and types."""

from collections.abc import Iterator
from pathlib import Path

from .database import Connection, fetch, literal_path, selection
from .source import Block, Roles, Source, not_numeric

_ROWS = "FROM read_parquet(?, hive_partitioning = false)"
_INTEGERS = {"tinyint", "smallint", "integer", "bigint", "hugeint"}
_NUMERIC = {"boolean", "float", "double", "decimal", *_INTEGERS, *(f"u{t}" for t in _INTEGERS)}


class ParquetFile(Source):
    def __init__(self, connection: Connection, file: Path) -> None:
        self._connection = connection
        self._path = literal_path(file)
        description = self._run(f"{_ROWS} LIMIT 0").description
        self._types = [column[1] for column in description]
        self.names = [column[0] for column in description]
        # DuckDB renames the second of "y" and "Y"; a flat file's schema has the true names.
        stored = self._run("SELECT name FROM parquet_schema(?)").fetchall()[1:]
        if len(stored) == len(self.names):
            self.names = [name for (name,) in stored]

    def blocks(self, roles: Roles, stream: bool) -> Iterator[Block]:
        if roles.unnamed:
            raise ValueError(f"column {roles.unnamed[0] + 1} has no name")
        for column in roles.features:
            kind = self._types[column]
            if kind.id not in _NUMERIC:
                raise not_numeric(self.names[column], "text" if kind.id == "varchar" else kind)
        for block, _ in fetch(self._run(f"SELECT {selection(roles)} {_ROWS}"), roles, stream):
            yield block

    def cell(self, roles: Roles, row: int, feature: int) -> str:
        query = f"SELECT #{roles.features[feature] + 1}::VARCHAR {_ROWS} LIMIT 1 OFFSET {row}"
        return self._run(query).fetchall()[0][0] or ""

    def _run(self, query: str) -> Connection:
        return self._connection.execute(query, [self._path])
