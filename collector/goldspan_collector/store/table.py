"""A table or view, described apart from the statements that create it.

On a cluster, `name_local` holds one server's share, and `name` is a Distributed table over those.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from goldspan_collector.store.layout import StoreLayout

LOCAL = "_local"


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
    # Columns of type Nullable(String) that hold conversation text. They expire with the content,
    # and only the views named `*_texts` show them.
    content: tuple[str, ...] = ()
    bulky: bool = False  # Its rows are large, so merging costs more than reading a few more parts.

    @property
    def sharding_key(self) -> str:
        """FINAL works within a shard, so rows with one key must be on one shard."""
        return "cityHash64(trace_id)" if "trace_id" in self.order_by else "0"

    @property
    def column_names(self) -> list[str]:
        return [each.split()[0] for each in _definitions(self.columns) if not _is_index(each)]

    def create(self, layout: StoreLayout) -> list[str]:
        name, engine = f"{layout.database}.{self.name}", "MergeTree"
        arguments, settings = [], f"index_granularity = {self.granularity}"
        if self.version:
            engine, arguments = "ReplacingMergeTree", [self.version]
        if layout.cluster:
            path = f"'/clickhouse/tables/{{shard}}/{layout.database}/{self.name}'"
            name, engine = name + LOCAL, f"Replicated{engine}"
            arguments = [path, "'{replica}'", *arguments]
        # Or an acknowledged insert would not survive a power cut. Cloud writes to object storage.
        if layout.kind != "cloud":
            settings += ", fsync_after_insert = 1, fsync_part_directory = 1"
            settings += ", min_rows_to_fsync_after_merge = 1"  # A merge deletes the synced parts.
        if self.bulky:  # A merge holds a granule of each part, and a read one for each thread.
            settings += ", index_granularity_bytes = 2097152, merge_max_block_size_bytes = 2097152"
        # A server's merges are for its owner to tune, and older ones lack the setting.
        if self.bulky and layout.kind == "embedded":
            settings += ", merge_selector_base = 10"
        rows = f"""
            CREATE TABLE IF NOT EXISTS {name}{layout.on_cluster} ({self.columns})
            ENGINE = {engine}({", ".join(arguments)})
            PARTITION BY {self.partition_by} ORDER BY ({self.order_by}) SETTINGS {settings}
        """
        if not layout.cluster:
            return [rows]
        spread = _distributed(layout, self.name, self.sharding_key)
        return [rows, f"CREATE TABLE IF NOT EXISTS {spread}"]

    def upgrade(self, layout: StoreLayout) -> list[str]:
        """Adds the columns and indexes that an older table lacks. No stored part is rewritten.

        The sorting key can only gain new columns that have no default, at its end.
        """
        columns = [each for each in _definitions(self.columns) if not _is_index(each)]
        places = ["FIRST", *(f"AFTER {each.split()[0]}" for each in columns)]
        added = ", ".join(
            f"ADD COLUMN IF NOT EXISTS {each} {place}"
            for each, place in zip(columns, places, strict=False)
        )
        name, order = f"{layout.database}.{self.name}", f"MODIFY ORDER BY ({self.order_by})"
        for index in filter(_is_index, _definitions(self.columns)):
            order += f", ADD INDEX IF NOT EXISTS {index.removeprefix('INDEX ')}"
        if not layout.cluster:
            return [f"ALTER TABLE {name} {added}, {order}"]
        return [
            f"ALTER TABLE {name}{LOCAL}{layout.on_cluster} {added}, {order}",
            f"ALTER TABLE {name}{layout.on_cluster} {added}",
        ]


@dataclass(frozen=True, kw_only=True)
class View:
    name: str
    query: str

    def create(self, layout: StoreLayout, tables: Collection[str], comment: str) -> list[str]:
        """Each statement swaps a definition in one step, so that readers never miss the view."""
        name, noted = f"{layout.database}.{self.name}", f"COMMENT '{comment}'"
        rows_of = re.fullmatch(
            r"(SELECT \*.* FROM (\w+))( FINAL(?: WHERE .*)?)?", self.query.strip()
        )
        if not (layout.cluster and rows_of and rows_of[2] in tables):
            return [f"CREATE OR REPLACE VIEW {name}{layout.on_cluster} AS ({self.query}) {noted}"]
        # With the view below the Distributed table, each shard filters and sums its own rows.
        query = rows_of[1] + LOCAL + (rows_of[3] or "")
        return [
            f"CREATE OR REPLACE VIEW {name}{LOCAL}{layout.on_cluster} AS {query}",
            f"CREATE OR REPLACE TABLE {_distributed(layout, self.name)} {noted}",
        ]


def _definitions(columns: str) -> Iterator[str]:
    """Splits a list of columns at the commas outside parentheses."""
    pieces: list[str] = []
    for piece in columns.split(","):
        pieces.append(piece)
        if (text := ",".join(pieces)).count("(") == text.count(")"):
            yield " ".join(text.split())
            pieces = []


def _is_index(definition: str) -> bool:
    return definition.startswith("INDEX ")


def _distributed(layout: StoreLayout, name: str, *sharding_key: str) -> str:
    arguments = [f"'{each}'" for each in (layout.cluster, layout.database, name + LOCAL)]
    return f"""{layout.database}.{name}{layout.on_cluster} AS {layout.database}.{name}{LOCAL}
        ENGINE = Distributed({", ".join([*arguments, *sharding_key])})"""
