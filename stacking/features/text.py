"""Features of free text: sparse columns for linear models, and a few numbers for other learners."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.core.threads import limit_native_threads
from stacking.features.embeddings import load_embedding_model
from stacking.features.tfidf import TfidfModel
from stacking.serialization.registry import storable
from stacking.tables.conversion import sample_row_indices
from stacking.tables.free_text import normalise_text, split_tokens
from stacking.tables.sparse import to_sparse_column

_MAX_VOCABULARY_ROW_COUNT = 50_000
_MAX_PROJECTION_ROW_COUNT = 10_000
# With fewer, a component fits its own rows, and new rows have much smaller values than those.
_MIN_ROWS_PER_COMPONENT = 50


@storable
@dataclass(frozen=True, kw_only=True, eq=False)
class TextState:
    """A fitted `Text`. Each projection has one row per input dimension.

    `embedding_model_hash` identifies the files of the embedding model, which are not stored.
    """

    tfidf: TfidfModel
    term_projection: np.ndarray
    embedding_projection: np.ndarray | None = None
    embedding_model_hash: str | None = None
    embedding_model_revision: str | None = None

    @cached_property
    def embedding_cache(self) -> dict[str, np.ndarray]:
        """The embeddings of the texts that it was fitted on. They are not saved."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "embedding_cache"}


@storable
@dataclass(frozen=True)
class Text:
    """A feature that replaces a column of free text by columns that learners can read.

    "COLUMN word terms" and "COLUMN character terms" are sparse columns with the TF-IDF of n-grams,
    for `SparseLinear` and `SparseEncode`. Other learners read each as its number of terms. They
    also get "COLUMN words", "COLUMN capitals", "COLUMN digits" and "COLUMN component N". In a
    stage's `features`, COLUMN stands for all of these.

    Parameters
    ----------
    column
        The name of the column. A missing value is read as an empty text.
    components
        The maximum number of singular vectors of the TF-IDF, and of the embeddings, to add.
    embeddings
        A sentence embedding model in ONNX format: a name on the Hugging Face Hub, or a directory.
        It adds the sparse column "COLUMN embedding", and "COLUMN embedding N".
    """

    column: str
    _: KW_ONLY
    components: int = 16
    embeddings: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.components, int) or self.components < 0:
            raise StackingError(
                f"Text(components={self.components!r}) is invalid. Use an integer of 0 or more."
            )

    @property
    def reads(self) -> tuple[str, ...]:
        """The names of the input columns."""
        return (self.column,)

    def learn(self, table: pl.DataFrame) -> TextState:
        """Fit the vocabularies and the projections on the distinct texts."""
        text = normalise_text(table[self.column]).unique().sort()
        text = text.gather(sample_row_indices(len(text), len(text)))
        tfidf = TfidfModel.fit(text.head(_MAX_VOCABULARY_ROW_COUNT))
        sample = text.head(_MAX_PROJECTION_ROW_COUNT)
        term_projection = self._fit_projection(tfidf.transform(sample))
        if self.embeddings is None:
            return TextState(tfidf=tfidf, term_projection=term_projection)
        model = load_embedding_model(self.embeddings)
        vectors = model.embed_texts(text.to_list())
        sample_vectors = vectors[: len(sample)]
        state = TextState(
            tfidf=tfidf,
            term_projection=term_projection,
            embedding_projection=self._fit_projection(sample_vectors - sample_vectors.mean(axis=0)),
            embedding_model_hash=model.content_hash,
            embedding_model_revision=model.revision,
        )
        state.embedding_cache.update(zip(text, vectors, strict=True))
        return state

    def apply(self, state: TextState, table: pl.DataFrame) -> pl.DataFrame:
        """Return the output columns for `table`, given the `state` that `learn` returned."""
        text = normalise_text(table[self.column])
        terms = state.tfidf.transform(text)
        word_term_count = len(state.tfidf.words.hashes)
        length = text.str.len_chars().clip(1)
        columns = [
            to_sparse_column("word terms", terms[:, :word_term_count]),
            to_sparse_column("character terms", terms[:, word_term_count:]),
            split_tokens(text).list.len().alias("words"),
            (text.str.count_matches(r"\p{Lu}") / length).alias("capitals"),
            (text.str.count_matches(r"\d") / length).alias("digits"),
            *_to_numbered_columns("component", terms @ state.term_projection),
        ]
        if state.embedding_projection is not None:
            vectors = self._embed_texts(state, text.to_list())
            columns.append(to_sparse_column("embedding", vectors))
            # In double precision, the rounding of BLAS does not reach the single-precision result.
            components = vectors.astype(np.float64) @ state.embedding_projection
            columns += _to_numbered_columns("embedding", components.astype(np.float32))
        return pl.DataFrame([column.alias(f"{self.column} {column.name}") for column in columns])

    def _fit_projection(self, matrix: Any) -> np.ndarray:
        from sklearn.utils.extmath import randomized_svd

        row_count, width = matrix.shape
        component_count = min(self.components, row_count // _MIN_ROWS_PER_COMPONENT, width)
        if not component_count:
            return np.zeros((width, 0), np.float32)
        with limit_native_threads():
            _, _, vectors = randomized_svd(matrix, component_count, n_iter=3, random_state=0)
        return np.ascontiguousarray(vectors.T, np.float32)

    def _embed_texts(self, state: TextState, texts: Sequence[str]) -> np.ndarray:
        assert self.embeddings is not None
        cache = state.embedding_cache
        new_texts = [text for text in dict.fromkeys(texts) if text not in cache]
        new_vectors = {}
        if new_texts:
            model = load_embedding_model(self.embeddings, state.embedding_model_revision)
            if model.content_hash != state.embedding_model_hash:
                raise StackingError(
                    f"The files of embeddings={self.embeddings!r} have changed since the fit. "
                    "Restore them, or fit again."
                )
            new_vectors = dict(zip(new_texts, model.embed_texts(new_texts), strict=True))
        return np.array([cache[text] if text in cache else new_vectors[text] for text in texts])


def _to_numbered_columns(prefix: str, values: np.ndarray) -> list[pl.Series]:
    return [pl.Series(f"{prefix} {index + 1}", column) for index, column in enumerate(values.T)]
