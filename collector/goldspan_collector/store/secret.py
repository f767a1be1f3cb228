"""A random value that all processes of one store share."""

import secrets
from hashlib import sha256

from goldspan_collector.store.client import Store
from goldspan_collector.store.schema.tables import SECRETS


def shared_secret(store: Store, name: str) -> bytes:
    """Made on first use. Processes that each make one at the same time agree on one of them."""
    if not (values := _values(store, name)):
        store.insert(SECRETS, [{"name": name, "value": secrets.token_hex(32)}])
        values = _values(store, name)
    # An insert may land after a later one was read, but only one CREATE of a name can succeed.
    choice = f"{store.layout.database}.{name}_choice"
    if not store.query(f"EXISTS {choice}")[0]["result"]:
        store.execute(
            f"""CREATE VIEW IF NOT EXISTS {choice}{store.layout.on_cluster}
            AS SELECT '{_digest(values[0])}' AS digest"""
        )
    chosen = store.query(f"SELECT digest FROM {choice}")[0]["digest"]
    values = _values(store, name)
    return bytes.fromhex(next((each for each in values if _digest(each) == chosen), values[0]))


def _values(store: Store, name: str) -> list[str]:
    sql = "SELECT value FROM secrets WHERE name = {name:String} ORDER BY created, value"
    return [row["value"] for row in store.query(sql, name=name)]


def _digest(value: str) -> str:
    return sha256(value.encode()).hexdigest()
