"""The intent classifier as an agent uses it."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from goldspan_scorers.intent.model import IntentModel, read_model, write_model
from goldspan_text.intent_names import OUT_OF_SCOPE, intent_key
from goldspan_text.tfidf import Floats
from goldspan_text.tokens import words
from goldspan_traces import InputError

if TYPE_CHECKING:
    from goldspan_scorers.intent.encoder import Encoder

MAX_INTENTS = 2000
_BATCH = 2000
_PROBE = "Where is my order?"
_PROBE_DRIFT = 0.25  # Allows for other hardware, and not for another model.
OUT_OF_SCOPE_CONFIDENCE = 0.49  # At most, so that a gate on confidence alone catches these too.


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

    def __init__(self, model: IntentModel, encoder: "Encoder | None") -> None:
        self._model = model
        self._encoder = encoder
        self._keys = {OUT_OF_SCOPE, *map(intent_key, model.intents)}
        # After `train`: predictions for training rows, by position, that were made without them.
        self.held_out: dict[int, Prediction] = {}

    @classmethod
    def train(
        cls, texts: Sequence[str], intents: Sequence[str], *, encoder: str | Path | None = None
    ) -> "IntentRouter":
        """Learns from one intent for each text; "oos" marks a text that has none.

        `encoder` adds embeddings: a model's name on the Hugging Face hub, or a folder.
        """
        from goldspan_scorers.intent import training  # Only training needs scikit-learn.

        texts = list(texts)
        names, labels = _number_intents(texts, list(intents))
        tokens = [words(text) for text in texts]
        if not any(tokens):
            raise InputError("The texts hold no words to learn from.")
        source = _source(encoder)
        loaded = _load_encoder(source)
        rows = (tokens, _embed(loaded, texts), labels, len(names))
        held = training.hold_out(*rows)
        calibration = training.calibrate(held, labels, len(names))
        probe = _embed(loaded, [_PROBE])
        seen = np.unique(np.array([_fingerprint(text) for text in texts]))
        router = cls(
            IntentModel(names, training.fit(*rows), calibration, source, probe, seen), loaded
        )
        predictions = router._decide(held.best, held.evidence)
        router.held_out = dict(zip(held.rows.tolist(), predictions, strict=True))
        return router

    @classmethod
    def load(cls, path: str | Path, *, encoder: str | Path | None = None) -> "IntentRouter":
        """`encoder` says where the one that it was trained with is now, if that has moved."""
        model = read_model(Path(path))
        loaded = _load_encoder(model.encoder and (_source(encoder) or model.encoder))
        probe = _embed(loaded, [_PROBE])
        if probe.shape != model.probe.shape or np.linalg.norm(probe - model.probe) > _PROBE_DRIFT:
            raise InputError(
                f"{path}: This is not the encoder that the model was trained with. Give a copy of "
                f"{model.encoder}, or train the model again."
            )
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

    def knows(self, intent: str) -> bool:
        """Whether it can give this label, in whatever spelling."""
        return intent_key(intent) in self._keys

    def trained_on(self, text: str) -> bool:
        """Whether a training row has this text, ignoring case and punctuation."""
        seen, wanted = self._model.seen, _fingerprint(text)
        return bool(seen.searchsorted(wanted, "right") > seen.searchsorted(wanted))

    def _predict(self, texts: Sequence[str]) -> list[Prediction]:
        tokens = [words(text) for text in texts]
        best, evidence = self._model.classifier.rank(tokens, _embed(self._encoder, texts))
        evidence[[not text for text in tokens], 1:] = (-1, 0)  # An encoder finds sense even in "?".
        return self._decide(best, evidence)

    def _decide(self, best: NDArray[np.intp], evidence: Floats) -> list[Prediction]:
        calibration = self._model.calibration
        confidence = 1 / (1 + np.exp(-evidence @ calibration.coefficients))
        # The lead is negative where "none of them" scores best.
        outside = (evidence[:, 1] < calibration.floor) | (evidence[:, 2] < 0)
        confidence[outside] = np.minimum(confidence[outside], OUT_OF_SCOPE_CONFIDENCE)
        return [
            Prediction(self.intents[intent], float(sure), bool(out))
            for intent, sure, out in zip(best, confidence, outside, strict=True)
        ]


def _number_intents(
    texts: Sequence[str], intents: Sequence[str]
) -> tuple[tuple[str, ...], NDArray[np.intp]]:
    if len(texts) != len(intents):
        raise InputError(
            f"There are {len(texts)} texts, but {len(intents)} intents. Give one intent for each "
            "text."
        )
    if not all(intent.strip() for intent in intents):
        raise InputError(
            f"An intent is blank. Label a text that has no intent as {OUT_OF_SCOPE!r}."
        )
    spellings = {intent_key(intent): intent.strip() for intent in reversed(intents)}
    if len(spellings) < 2:
        raise InputError(
            f"Training needs at least two intents, but the rows have {len(spellings)}."
        )
    if len(spellings) > MAX_INTENTS:
        raise InputError(
            f"There are {len(spellings)} intents, and the limit is {MAX_INTENTS}. Merge the rarest "
            "ones."
        )
    keys = sorted(spellings.keys() - {OUT_OF_SCOPE})
    numbers = {key: number for number, key in enumerate([*keys, OUT_OF_SCOPE])}
    labels = np.array([numbers[intent_key(intent)] for intent in intents])
    return tuple(spellings[key] for key in keys), labels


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
