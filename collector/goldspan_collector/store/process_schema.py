"""The tables through which the processes of one store know of each other."""

from goldspan_collector.store.table import Table, View

PROCESS_TABLES: tuple[Table, ...] = ()
PROCESS_VIEWS: tuple[View, ...] = ()
