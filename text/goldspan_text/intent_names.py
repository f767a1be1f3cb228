"""Compares intent names. It is apart from the router, so that checks need not load numpy."""

import re
from unicodedata import normalize

OUT_OF_SCOPE = "oos"


def intent_key(intent: str) -> str:
    """The same for "Card arrival", "card-arrival" and "card_arrival", in any Unicode form."""
    key = re.sub(r"[\s_-]+", "_", normalize("NFKC", intent).strip().rstrip(".").casefold())
    return OUT_OF_SCOPE if key == "out_of_scope" else key


def same_intent(one: str | None, other: str) -> bool:
    return one is not None and intent_key(one) == intent_key(other)
