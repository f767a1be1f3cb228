"""Browser sessions. The cookie is signed, and the store knows those that were signed out."""

import hashlib
import hmac
import secrets
import time

from goldspan_collector.store.client import Store
from goldspan_collector.store.schema.tables import ENDED_SESSIONS
from goldspan_collector.store.secret import shared_secret

SESSION_SECONDS = 7 * 86_400


class Sessions:
    """The same in every process that has this store and key. A new key ends every session."""

    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._secret = hmac.digest(shared_secret(store, "session"), key.encode(), "sha256")
        # A browser shares cookies among the ports of a host, so each collector needs its own.
        self.cookie_name = f"goldspan_session_{hashlib.sha256(self._secret).hexdigest()[:8]}"

    def start(self) -> str:
        session = f"{secrets.token_hex(16)}.{int(time.time()) + SESSION_SECONDS}"
        return f"{session}.{self._signature(session)}"

    def is_genuine(self, cookie: str) -> bool:
        """Whether we made the cookie, and it has not expired. This does not ask the store."""
        session, _, signature = cookie.rpartition(".")
        signed = hmac.compare_digest(signature.encode(), self._signature(session).encode())
        return signed and int(session.partition(".")[2]) > time.time()

    def has_ended(self, cookie: str) -> bool:
        sql = "SELECT 1 FROM ended_sessions WHERE id = {id:String} LIMIT 1"
        return bool(self._store.tuples(sql, id=cookie.partition(".")[0]))

    def end(self, cookie: str) -> None:
        if self.is_genuine(cookie):
            id_, expires, _ = cookie.split(".")
            self._store.insert(ENDED_SESSIONS, [{"id": id_, "expires": int(expires)}])

    def _signature(self, text: str) -> str:
        return hmac.digest(self._secret, text.encode(), "sha256").hex()
