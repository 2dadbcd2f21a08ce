"""Sentence embeddings through ONNX Runtime. The libraries are imported only to load a model."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from stacking.core.errors import StackingError
from stacking.core.hashing import compute_file_hash, compute_hash
from stacking.core.threads import map_in_threads

# The number of batches that are embedded at once. None uses every core.
EMBEDDING_THREAD_COUNT: ContextVar[int | None] = ContextVar("embedding_thread_count", default=1)

_REQUIRED_MODULES = ("onnxruntime", "tokenizers", "huggingface_hub")
_TOKENIZER_FILE = "tokenizer.json"
_NETWORK_FILES = ("onnx/model.onnx", "model.onnx")
_MAX_TOKEN_COUNT = 256
_TOKENS_PER_BATCH = 512


@dataclass(frozen=True, kw_only=True, eq=False)
class EmbeddingModel:
    """A tokenizer and a network. `revision` is the commit of a model from the Hub."""

    tokenizer: Any
    session: Any
    content_hash: str
    revision: str | None

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return a vector of unit length for each text.

        A batch holds texts of one token count, so no padding can affect a text's vector.
        """
        token_ids = [np.array(self.tokenizer.encode(text).ids, np.int64) for text in texts]
        indices_by_length = defaultdict(list)
        for index, ids in enumerate(token_ids):
            indices_by_length[len(ids)].append(index)
        batches: list[tuple[int, ...]] = []
        for length, indices in indices_by_length.items():
            batches += batched(indices, _TOKENS_PER_BATCH // max(length, 1), strict=False)
        vectors = map_in_threads(
            lambda batch: self._embed_batch(np.stack([token_ids[index] for index in batch])),
            batches,
            EMBEDDING_THREAD_COUNT.get(),
        )
        return np.concatenate(vectors)[np.argsort(np.concatenate(batches))]

    def _embed_batch(self, token_ids: np.ndarray) -> np.ndarray:
        available_inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        inputs = {item.name: available_inputs[item.name] for item in self.session.get_inputs()}
        output_names = [item.name for item in self.session.get_outputs()]
        if "sentence_embedding" in output_names:
            (vectors,) = self.session.run(["sentence_embedding"], inputs)
        else:
            (token_vectors,) = self.session.run(output_names[:1], inputs)
            vectors = token_vectors.mean(axis=1)
        vectors = vectors.astype(np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def load_embedding_model(name: str, revision: str | None = None) -> EmbeddingModel:
    """Load the model in the directory `name`, or else the one of that name on the Hub."""
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise StackingError(
            f"embeddings={name!r} needs ONNX Runtime, tokenizers and huggingface-hub. "
            "Install them with: pip install 'oof-stacking[embeddings]'"
        )
    if revision is None and Path(name).is_dir():
        return _read_model(Path(name).resolve(), None)
    directory = _download_model(name, revision)
    return _read_model(directory, directory.name)


def _download_model(name: str, revision: str | None) -> Path:
    """Return the snapshot directory in the Hub's cache, which is named after its commit."""
    from huggingface_hub import hf_hub_download

    try:
        directory = Path(hf_hub_download(name, _TOKENIZER_FILE, revision=revision)).parent
        hf_hub_download(name, _NETWORK_FILES[0], revision=directory.name)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise StackingError(
            f"embeddings={name!r} is not a directory, and cannot be downloaded: {reason}. Pass a "
            f"directory or a Hub model that has {_TOKENIZER_FILE} and {_NETWORK_FILES[0]}."
        ) from error
    return directory


@lru_cache(maxsize=2)
def _read_model(directory: Path, revision: str | None) -> EmbeddingModel:
    # ONNX Runtime sends usage data to Microsoft, unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    tokenizer_path = directory / _TOKENIZER_FILE
    network_paths = [directory / name for name in _NETWORK_FILES if (directory / name).is_file()]
    if not network_paths or not tokenizer_path.is_file():
        raise StackingError(
            f"embeddings={str(directory)!r} lacks a file. Pass a directory that has "
            f"{_TOKENIZER_FILE}, and {' or '.join(_NETWORK_FILES)}."
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        tokenizer = Tokenizer.from_file(tokenizer_path)
        tokenizer.padding = None
        max_length = tokenizer.truncation.max_length if tokenizer.truncation else _MAX_TOKEN_COUNT
        tokenizer.truncation = Truncation(min(max_length, _MAX_TOKEN_COUNT))
        model = EmbeddingModel(
            tokenizer=tokenizer.compile(),
            session=onnxruntime.InferenceSession(
                network_paths[0], options, providers=["CPUExecutionProvider"]
            ),
            content_hash=compute_hash(
                compute_file_hash(tokenizer_path), compute_file_hash(network_paths[0])
            ),
            revision=revision,
        )
        model.embed_texts(["text"])
    except Exception as error:  # ONNX Runtime's exceptions have no other common base class
        raise StackingError(
            f"embeddings={str(directory)!r} cannot embed a text: {error}. Pass a sentence "
            "embedding model in ONNX format, such as Xenova/all-MiniLM-L6-v2."
        ) from error
    return model
