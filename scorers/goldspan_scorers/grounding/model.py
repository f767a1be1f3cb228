"""The weights: a small network for the risk of each word, and a regression over those risks."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from goldspan_scorers.grounding.comparison import EvidenceComparison
from goldspan_scorers.grounding.features import WORD_FEATURES, Floats
from goldspan_traces import InputError

SHIPPED = Path(__file__).with_name("weights.json")
# Signs of an ungrounded answer in any data. The means of the word features say different things
# in different data, so they have no weight until the model is refitted to a user's own rows.
SIGNS = (
    *("total_risk", "mean_risk", "worst_word", "novel_words", "novel_in_brief", "wrong"),
    "novel_in_one_line",
)
ANSWER_FEATURES = (*SIGNS, *WORD_FEATURES)
_RECORDS, _ANCHORED, _ADDRESSED = map(WORD_FEATURES.index, ("records", "anchored", "addressed"))
_SPREAD = WORD_FEATURES.index("spread")
_ONE_LINE = 20  # Words that carry content.
_AGAIN = "make it again with `goldspan grounding train`"
_WRONG = SIGNS.index("wrong")
_FORMAT, _VERSION = "goldspan-grounding", 2
_LARGEST_FILE = 1_000_000
# Words at a time. For many more, BLAS wakes its threads, which then spin for some 50 ms.
_BLOCK = 48
# However well the rest is supported, a wrong figure leaves at most this much of the value.
_WRONG_FIGURE_CAP = 0.4


@dataclass(frozen=True, eq=False)
class Model:
    """The last row or item of each array is the bias."""

    hidden: Floats
    output: Floats
    answer: Floats

    def word_risks(self, words: Floats) -> Floats:
        if len(words) > _BLOCK:
            blocks = (words[at : at + _BLOCK] for at in range(0, len(words), _BLOCK))
            return np.concatenate([self.word_risks(block) for block in blocks])
        hidden = words.dot(self.hidden[:-1])
        hidden += self.hidden[-1]
        np.maximum(hidden, 0.0, out=hidden)
        return logistic(hidden.dot(self.output[:-1]) + self.output[-1])

    def grounded(self, features: Floats) -> float:
        """The probability of being grounded, for a row of ANSWER_FEATURES."""
        value = 1 - logistic(features.dot(self.answer[:-1]) + self.answer[-1])
        if features[_WRONG]:
            value = _WRONG_FIGURE_CAP * np.tanh(value / _WRONG_FIGURE_CAP)
        return float(value)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._to_json()).hexdigest()[:8]

    def save(self, path: Path) -> None:
        try:
            path.write_bytes(self._to_json())
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error

    def _to_json(self) -> bytes:
        arrays = {name: array.round(5).tolist() for name, array in vars(self).items()}
        content = {"format": _FORMAT, "version": _VERSION, **arrays}
        return orjson.dumps(content, option=orjson.OPT_APPEND_NEWLINE)

    @classmethod
    def load(cls, path: Path) -> "Model":
        try:
            with path.open("rb") as file:
                content = orjson.loads(file.read(_LARGEST_FILE).removeprefix(b"\xef\xbb\xbf"))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except orjson.JSONDecodeError:
            content = None
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            raise InputError(f"{path} is not a model from `goldspan grounding train`.")
        if content.get("version") not in (1, _VERSION):
            raise InputError(
                f"{path} has format version {content.get('version')}, and this goldspan reads "
                f"up to {_VERSION}. Upgrade goldspan, or train the model again."
            )
        try:
            arrays = [np.array(content[key], dtype=float) for key in ("hidden", "output", "answer")]
            units = len(arrays[1]) - 1
            if content["version"] == 1:  # It has no weight for the last sign.
                arrays[2] = np.insert(arrays[2], len(SIGNS) - 1, 0)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: its weights cannot be read; {_AGAIN}") from error
        shapes = [(len(WORD_FEATURES) + 1, units), (units + 1,), (len(ANSWER_FEATURES) + 1,)]
        if [a.shape for a in arrays] != shapes or not all((abs(a) < 1e6).all() for a in arrays):
            raise InputError(f"{path} is damaged: its weights do not fit the features; {_AGAIN}")
        return cls(*arrays)


def answer_features(comparison: EvidenceComparison, word_risks: Floats) -> Floats:
    """A row of ANSWER_FEATURES, each on a scale of a few units."""
    total, count = float(word_risks.sum()), len(word_risks)
    means = comparison.words.sum(axis=0) / max(count, 1)
    # New words count for more in a few words of prose with no figure to vouch for them, and for
    # nothing in themselves where a record is being retold to the user.
    brevity = math.exp(-count / 12)
    records, anchored, addressed = map(means.item, (_RECORDS, _ANCHORED, _ADDRESSED))
    vouched = min(1, records + 3 * anchored + addressed / 3)
    signs = [
        math.log(total + 0.5),
        5 * total / (count + 2),
        4 * max(word_risks.tolist(), default=0),
        4 * comparison.novel_share * (1 - brevity) * (1 - records * addressed),
        10 * comparison.novel_share * (1 - vouched) * brevity,
        any(finding.wrong for finding in comparison.findings),
        # In one line on a passage or two of prose, a new word is more often a fact than a wording.
        count <= _ONE_LINE and comparison.novel_share > 0 and not (records or means[_SPREAD]),
    ]
    return np.concatenate([signs, 3 * means])


def logistic(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)
