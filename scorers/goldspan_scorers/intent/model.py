"""What a trained router consists of, and the one file that holds it."""

import hashlib
import json
import os
import zipfile
import zlib
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from goldspan_text.tfidf import Floats, Tfidf
from goldspan_traces import InputError

FORMAT = "goldspan-intent"
FORMAT_VERSION = 1
MAX_BYTES = 2**30  # Unpacked. A model of 150 intents takes about 30 MB.


@dataclass(frozen=True, eq=False)
class Classifier:
    """A linear score for each intent, and a last one for "none of them". -1 is no, 1 is yes."""

    tfidf: Tfidf
    weights: sparse.csr_matrix  # Terms by intents.
    embedding_weights: Floats  # Dimensions by intents; no rows without an encoder.
    bias: Floats

    def rank(self, texts: list[list[str]], embeddings: Floats) -> tuple[NDArray[np.intp], Floats]:
        """The best intent of each text, and the evidence for it: 1, its score and its lead."""
        scores = (self.tfidf.vectors(texts) @ self.weights).toarray() + self.bias
        scores += embeddings @ self.embedding_weights
        rows, best = np.arange(len(texts)), scores[:, :-1].argmax(axis=1)
        top = scores[rows, best]
        scores[rows, best] = -np.inf
        return best, np.column_stack([np.ones(len(texts)), top, top - scores.max(axis=1)])


@dataclass(frozen=True)
class ConfidenceCalibration:
    coefficients: tuple[float, ...]  # From the evidence to the log-odds of being right.
    floor: float  # A best score under this is out of scope.


@dataclass(frozen=True, eq=False)
class IntentModel:
    intents: tuple[str, ...]
    classifier: Classifier
    calibration: ConfidenceCalibration
    encoder: str | None  # A model's name on the Hugging Face hub, or a folder.
    probe: Floats  # The encoder's embedding of a fixed text, by which it is known again.
    seen: NDArray[np.uint64]  # Fingerprints of the training texts, sorted.

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256(repr((self.intents, self.calibration)).encode())
        for array in (self.seen, self.classifier.weights.data, self.classifier.bias):
            digest.update(array.tobytes())
        return f"{FORMAT_VERSION}-{digest.hexdigest()[:12]}"


def write_model(model: IntentModel, path: Path) -> None:
    """Writes a NumPy archive, whole or not at all: a collector may be reading the old one."""
    header = {"format": FORMAT, "version": FORMAT_VERSION, "intents": model.intents}
    header |= {"encoder": model.encoder, **asdict(model.calibration)}
    classifier = model.classifier
    draft = path.parent / f".{path.name}.{os.getpid()}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                np.savez_compressed(
                    file,
                    header=np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
                    terms=classifier.tfidf.terms,
                    idf=classifier.tfidf.idf,
                    weights=classifier.weights.data,
                    columns=classifier.weights.indices,
                    starts=classifier.weights.indptr,
                    embedding_weights=classifier.embedding_weights,
                    bias=classifier.bias,
                    probe=model.probe,
                    seen=model.seen,
                )
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_model(path: Path) -> IntentModel:
    try:
        with path.open("rb") as file:
            return _unpack(np.lib.npyio.NpzFile(file, allow_pickle=False), path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not an intent model, or is damaged. Make one with `goldspan intent train`."
        ) from error


def _unpack(arrays: Any, path: Path) -> IntentModel:
    if sum(member.file_size for member in arrays.zip.infolist()) > MAX_BYTES:
        raise InputError(
            f"{path}: An intent model may hold at most {MAX_BYTES >> 20} MB. Train it on fewer "
            "intents."
        )
    header = json.loads(bytes(arrays["header"]))
    if header["format"] != FORMAT:
        raise ValueError("another kind of file")
    if header["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path}: The model has format {header['version']}, and this goldspan reads up to "
            f"{FORMAT_VERSION}. Train it again, or upgrade goldspan."
        )
    intents = tuple(map(str, header["intents"]))
    tfidf = Tfidf(arrays["terms"], arrays["idf"])
    weights = sparse.csr_matrix(
        (arrays["weights"], arrays["columns"], arrays["starts"]),
        shape=(len(tfidf.idf) - 1, len(intents) + 1),
    )
    weights.check_format()  # SciPy's compiled code trusts the indices.
    classifier = Classifier(tfidf, weights, arrays["embedding_weights"], arrays["bias"])
    calibration = ConfidenceCalibration(
        tuple(map(float, header["coefficients"])), float(header["floor"])
    )
    # Parts that do not fit together fail here, and not on the first request.
    _, evidence = classifier.rank([["a"]], arrays["probe"])
    if not np.isfinite(evidence @ calibration.coefficients).all():
        raise ValueError("weights that are not numbers")
    encoder = header["encoder"] and str(header["encoder"])
    return IntentModel(intents, classifier, calibration, encoder, arrays["probe"], arrays["seen"])
