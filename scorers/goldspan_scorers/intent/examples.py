"""Reading labelled texts."""

from pathlib import Path

from goldspan_files.rows.read import read_rows

_ALIASES = {
    **dict.fromkeys(("input", "query", "question", "utterance", "sentence", "message"), "text"),
    **dict.fromkeys(("label", "category", "expected_intent"), "intent"),
}


def read_examples(path: Path) -> tuple[list[str], list[str]]:
    """The texts of a file of rows, and their intents."""
    rows = read_rows(path, required=("text", "intent"), aliases=_ALIASES)
    # A golden case may have both `category` and `expected_intent`, and means the second.
    key = "expected_intent" if "expected_intent" in rows[0].values else "intent"
    return [row.need("text") for row in rows], [row.need(key).strip() for row in rows]
