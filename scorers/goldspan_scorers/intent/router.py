"""The intent classifier as an agent uses it."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from goldspan_scorers.intent.model import OUT_OF_SCOPE, Floats, Model, read_model, write_model
from goldspan_scorers.tfidf import words
from goldspan_traces import InputError

if TYPE_CHECKING:
    from goldspan_scorers.intent.encoder import Encoder

MAX_INTENTS = 2000
_BATCH = 2000
_OUT_OF_SCOPE_CONFIDENCE = 0.49  # At most, so that a gate on confidence alone catches these too.


@dataclass(frozen=True)
class Prediction:
    intent: str  # The likeliest of the known intents, also when the text is out of scope.
    confidence: float  # The probability that `intent` is right.
    out_of_scope: bool

    @property
    def label(self) -> str:
        """The intent, or "oos"."""
        return OUT_OF_SCOPE if self.out_of_scope else self.intent


class IntentRouter:
    """Names the intent of a text. Made by `train` or `load`; safe to share between threads."""

    def __init__(self, model: Model, encoder: "Encoder | None") -> None:
        self._model = model
        self._encoder = encoder

    @classmethod
    def train(
        cls, texts: Sequence[str], intents: Sequence[str], *, encoder: str | Path | None = None
    ) -> "IntentRouter":
        """Learns from one intent for each text; "oos" marks a text that has none.

        `encoder` adds embeddings: a model's name on the Hugging Face hub, or a folder.
        """
        from goldspan_scorers.intent import training  # Only training needs scikit-learn.

        names, labels = _number_intents(texts, intents)
        tokens = [words(text) for text in texts]
        if not any(tokens):
            raise InputError("the texts hold no words to learn from")
        source = _source(encoder)
        loaded = _load_encoder(source)
        rows = (tokens, _embed(loaded, texts), np.array(labels), len(names))
        seen = np.unique(np.array([_fingerprint(text) for text in texts]))
        model = Model(names, training.fit(*rows), training.calibrate(*rows), source, seen)
        return cls(model, loaded)

    @classmethod
    def load(cls, path: str | Path, *, encoder: str | Path | None = None) -> "IntentRouter":
        """`encoder` says where the one that it was trained with is now, if that has moved."""
        model = read_model(Path(path))
        loaded = _load_encoder(model.encoder and (_source(encoder) or model.encoder))
        if (loaded.dimensions if loaded else 0) != len(model.classifier.embedding_weights):
            raise InputError(f"{path}: this is not the encoder that the model was trained with")
        return cls(model, loaded)

    def save(self, path: str | Path) -> None:
        write_model(self._model, Path(path))

    @property
    def intents(self) -> tuple[str, ...]:
        return self._model.intents

    @property
    def version(self) -> str:
        """Changes whenever the predictions may."""
        return self._model.version

    def predict(self, text: str) -> Prediction:
        return self._predict([text])[0]

    def predict_many(self, texts: Sequence[str]) -> list[Prediction]:
        batches = (texts[at : at + _BATCH] for at in range(0, len(texts), _BATCH))
        return [prediction for batch in batches for prediction in self._predict(batch)]

    def trained_on(self, text: str) -> bool:
        """Whether a training row has this text, ignoring case and punctuation."""
        seen, wanted = self._model.seen, _fingerprint(text)
        return bool(seen.searchsorted(wanted, "right") > seen.searchsorted(wanted))

    def _predict(self, texts: Sequence[str]) -> list[Prediction]:
        model = self._model
        tokens = [words(text) for text in texts]
        best, evidence = model.classifier.rank(tokens, _embed(self._encoder, texts))
        confidence = 1 / (1 + np.exp(-evidence @ model.calibration.coefficients))
        # The lead is negative where "none of them" scores best.
        outside = (evidence[:, 1] < model.calibration.floor) | (evidence[:, 2] < 0)
        outside |= [not text for text in tokens]
        confidence[outside] = np.minimum(confidence[outside], _OUT_OF_SCOPE_CONFIDENCE)
        return [
            Prediction(model.intents[intent], float(sure), bool(out))
            for intent, sure, out in zip(best, confidence, outside, strict=True)
        ]


def intent_key(intent: str) -> str:
    """The same for "Card arrival", "card-arrival" and "card_arrival"."""
    key = re.sub(r"[\s_-]+", "_", intent.strip().casefold())
    return OUT_OF_SCOPE if key == "out_of_scope" else key


def _number_intents(
    texts: Sequence[str], intents: Sequence[str]
) -> tuple[tuple[str, ...], list[int]]:
    if len(texts) != len(intents):
        raise InputError(f"{len(texts)} texts, but {len(intents)} intents")
    spellings = {intent_key(intent): intent.strip() for intent in reversed(intents)}
    if len(spellings) < 2:
        raise InputError(f"training needs at least two intents, and found {len(spellings)}")
    if len(spellings) > MAX_INTENTS:
        raise InputError(f"{len(spellings)} intents; the limit is {MAX_INTENTS}")
    keys = sorted(spellings.keys() - {OUT_OF_SCOPE})
    numbers = {key: number for number, key in enumerate([*keys, OUT_OF_SCOPE])}
    return tuple(spellings[key] for key in keys), [numbers[intent_key(name)] for name in intents]


def _fingerprint(text: str) -> np.uint64:
    plain = "".join(re.findall(r"\w+", text.casefold()))
    return np.uint64(int.from_bytes(hashlib.blake2b(plain.encode(), digest_size=8).digest()))


def _source(encoder: str | Path | None) -> str | None:
    """A folder is remembered by its full path, since the model is used from other places."""
    if encoder is None:
        return None
    is_folder = isinstance(encoder, Path) or encoder.startswith(".") or Path(encoder).is_dir()
    return str(Path(encoder).resolve() if is_folder else encoder)


def _load_encoder(source: str | None) -> "Encoder | None":
    if source is None:
        return None
    from goldspan_scorers.intent.encoder import load_encoder

    return load_encoder(source)


def _embed(encoder: "Encoder | None", texts: Sequence[str]) -> Floats:
    return encoder.encode(texts) if encoder else np.zeros((len(texts), 0), dtype=np.float32)
