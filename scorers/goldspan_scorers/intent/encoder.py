"""Sentence embeddings from an ONNX model. Needs the extra goldspan[neural]."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Tokenizer, Truncation

from goldspan_scorers.scorer import encodable
from goldspan_text.tfidf import Floats
from goldspan_text.tokens import ends
from goldspan_traces import InputError

_MAX_TOKENS = 128
_BATCH = 32


class Encoder:
    """Mean-pooled, normalised embeddings. Safe to share between threads."""

    def __init__(self, source: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # It shares the machine with the agent or the collector.
        tokenizer = Tokenizer.from_file(_find(source, "tokenizer.json"))
        tokenizer.truncation, tokenizer.padding = Truncation(max_length=_MAX_TOKENS), None
        self._tokenizer = tokenizer.compile()
        self._session = onnxruntime.InferenceSession(
            _find(source, "onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
        )
        self._dimensions = self._embed([self._tokens("a")]).shape[1]

    def encode(self, texts: Sequence[str]) -> Floats:
        tokens = [self._tokens(text) for text in texts]
        lengths = np.array([len(row) for row in tokens])
        embeddings = np.zeros((len(texts), self._dimensions), dtype=np.float32)
        # Texts of one length go together, so that nothing is spent on padding.
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            for batch in np.split(rows, range(_BATCH, len(rows), _BATCH)):
                embeddings[batch] = self._embed([tokens[row] for row in batch])
        return embeddings

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(encodable(ends(text))).ids)

    def _embed(self, tokens: list[list[int]]) -> Floats:
        ids = np.array(tokens, dtype=np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        inputs = {wanted.name: given[wanted.name] for wanted in self._session.get_inputs()}
        pooled: Floats = self._session.run(None, inputs)[0].mean(axis=1)
        pooled /= np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-9)
        return pooled


@cache
def load_encoder(source: str) -> Encoder:
    """From a folder, or else by name from the Hugging Face hub."""
    try:
        return Encoder(source)
    except Exception as error:  # The three libraries share no narrower class.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The encoder {source} cannot be loaded: {cause}. Give a model's name on the Hugging "
            "Face hub, or a folder with tokenizer.json and model.onnx."
        ) from error


def _find(source: str, name: str) -> str:
    folder = Path(source)
    if folder.is_dir() or folder.is_absolute():
        for path in (folder / name, folder / Path(name).name):
            if path.is_file():
                return str(path)
        raise FileNotFoundError(f"no file {folder / name}")
    # The copy that the router was trained with comes first, and needs no network.
    cached = try_to_load_from_cache(source, name)
    return cached if isinstance(cached, str) else hf_hub_download(source, name)
