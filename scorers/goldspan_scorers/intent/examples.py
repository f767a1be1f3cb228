"""Reading texts that are labelled with their intents."""

from pathlib import Path
from unicodedata import normalize

from goldspan_files.rows.read import read_rows
from goldspan_scorers.cases.columns import ANY_INPUT, standardise

# In order of precedence: a golden case may have both `expected_intent` and `category`.
_LABELS = ("expected_intent", "intent", "label", "category")


def read_examples(path: Path) -> tuple[list[str], list[str]]:
    """The texts of a file of rows, and their intents."""
    texts, intents = [], []
    for row in read_rows(path, required=[f"text|{ANY_INPUT}", "|".join(["intent", *_LABELS])]):
        if "text" in row.values:
            texts.append(row.need("text"))
        else:
            texts.append(standardise(row, has_output=True).need("input"))
        key = next(key for key in _LABELS if key in row.values)
        intents.append(normalize("NFC", row.need(key)).strip())
    return texts, intents
