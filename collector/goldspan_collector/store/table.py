"""A table or view, described apart from the statement that creates it."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    columns: str
    order_by: str
    # Of rows with one sorting key, the one with the greatest value of this column stands.
    # Reads need FINAL. None keeps every row.
    version: str | None = None
    partition_by: str = "tuple()"
    granularity: int = 8192

    @property
    def local(self) -> str:
        """On a cluster, the table that holds a server's rows; `name` then spans all servers."""
        return f"{self.name}_local"

    def create(self) -> str:
        engine = f"ReplacingMergeTree({self.version})" if self.version else "MergeTree"
        # Without the two fsync settings, an acknowledged insert would not survive a power cut.
        return f"""
            CREATE TABLE IF NOT EXISTS {self.name} ({self.columns})
            ENGINE = {engine} PARTITION BY {self.partition_by} ORDER BY ({self.order_by})
            SETTINGS index_granularity = {self.granularity},
                fsync_after_insert = 1, fsync_part_directory = 1
        """


@dataclass(frozen=True, kw_only=True)
class View:
    name: str
    query: str

    def create(self) -> str:
        return f"CREATE OR REPLACE VIEW {self.name} AS {self.query}"
