"""A random value that all processes of one store share."""

import secrets

from goldspan_collector.store.client import Store
from goldspan_collector.store.schema import SECRETS


def shared_secret(store: Store, name: str) -> bytes:
    """Made on first use. Of several processes that make one at once, the earliest's stands."""
    sql = "SELECT value FROM secrets WHERE name = {name:String} ORDER BY created, value LIMIT 1"
    if not store.query(sql, name=name):
        store.insert(SECRETS, [{"name": name, "value": secrets.token_hex(32)}])
    return bytes.fromhex(store.query(sql, name=name)[0]["value"])
