"""The one reader of users' tables: CSV and its kin, Parquet and ``.npz``."""

from .table import Table, read_table

__all__ = ["Table", "read_table"]
