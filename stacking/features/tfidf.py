"""TF-IDF of hashed word and character n-grams. A vocabulary holds hashes, and no training text."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy

from stacking.serialization.registry import storable
from stacking.tables.free_text import split_tokens

_HASH_COUNT = 2**22
_BIGRAM_MULTIPLIER = 1_000_003
_CHARACTER_NGRAM_RANGE = (2, 5)
# A text has about four character n-grams per character, so this bounds the memory per row.
_MAX_CHARACTER_COUNT = 1000
_MAX_TERM_COUNT = 50_000
_MIN_DOCUMENT_FREQUENCY = 2
_CHUNK_ROW_COUNT = 10_000


@storable
@dataclass(frozen=True, eq=False)
class TermVocabulary:
    """The sorted hashes of the most frequent terms, and their inverse document frequencies."""

    hashes: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_frequencies(cls, frequencies: np.ndarray, document_count: int) -> TermVocabulary:
        """Select terms, given the number of documents that contain each hash."""
        hashes = np.flatnonzero(frequencies >= _MIN_DOCUMENT_FREQUENCY)
        most_frequent = np.argsort(-frequencies[hashes], kind="stable")[:_MAX_TERM_COUNT]
        hashes = np.sort(hashes[most_frequent])
        weights = 1 + np.log((1 + document_count) / (1 + frequencies[hashes]))
        return cls(hashes.astype(np.int32), weights.astype(np.float32))

    def compute_tfidf(self, counts: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
        """Convert counts by hash to rows of unit length, with one column per known term."""
        term_indices = np.searchsorted(self.hashes, counts.indices)
        is_known = np.concatenate([self.hashes, [-1]])[term_indices] == counts.indices
        row_count = counts.shape[0]
        rows = np.repeat(np.arange(row_count), np.diff(counts.indptr))[is_known]
        term_indices = term_indices[is_known]
        values = (1 + np.log(counts.data[is_known])) * self.weights[term_indices]
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        return scipy.sparse.csr_array((values, (rows, term_indices)), (row_count, len(self.hashes)))


@storable
@dataclass(frozen=True, eq=False)
class TfidfModel:
    """The vocabularies of words and word pairs, and of character n-grams within words."""

    words: TermVocabulary
    characters: TermVocabulary

    @classmethod
    def fit(cls, text: pl.Series) -> TfidfModel:
        vocabularies = []
        for count_terms in (_count_word_ngrams, _count_character_ngrams):
            frequencies = np.zeros(_HASH_COUNT, dtype=np.int64)
            for chunk in _split_chunks(text):
                np.add.at(frequencies, count_terms(chunk).indices, 1)
            vocabularies.append(TermVocabulary.from_frequencies(frequencies, len(text)))
        return cls(words=vocabularies[0], characters=vocabularies[1])

    def transform(self, text: pl.Series) -> scipy.sparse.csr_array:
        """Return the word columns, followed by the character columns."""
        chunks = []
        for chunk in _split_chunks(text):
            words = self.words.compute_tfidf(_count_word_ngrams(chunk))
            characters = self.characters.compute_tfidf(_count_character_ngrams(chunk))
            chunks.append(scipy.sparse.hstack([words, characters], "csr"))
        return scipy.sparse.vstack(chunks, "csr")


def _split_chunks(text: pl.Series) -> list[pl.Series]:
    starts = range(0, max(len(text), 1), _CHUNK_ROW_COUNT)
    return [text.slice(start, _CHUNK_ROW_COUNT) for start in starts]


def _index_tokens(token_lists: pl.Series) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each token's row, its index among the distinct tokens, and the distinct tokens."""
    rows = np.repeat(np.arange(len(token_lists)), token_lists.list.len().to_numpy())
    tokens = token_lists.explode().drop_nulls()
    token_indices = tokens.rank("dense").to_numpy().astype(np.int64) - 1
    return rows, token_indices, tokens.unique().sort().to_list()


def _count_pairs(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _count_word_ngrams(text: pl.Series) -> scipy.sparse.csr_array:
    from sklearn.utils import murmurhash3_32

    rows, token_indices, tokens = _index_tokens(split_tokens(text))
    token_hashes = np.array([murmurhash3_32(token, positive=True) for token in tokens], np.int64)
    hashes = token_hashes[token_indices]
    is_same_row = rows[:-1] == rows[1:]
    bigram_hashes = (hashes[:-1] * _BIGRAM_MULTIPLIER + hashes[1:])[is_same_row]
    return _count_pairs(
        np.r_[rows, rows[1:][is_same_row]],
        np.r_[hashes, bigram_hashes] % _HASH_COUNT,
        (len(text), _HASH_COUNT),
    )


def _count_character_ngrams(text: pl.Series) -> scipy.sparse.csr_array:
    """Count n-grams once per distinct word, which is many times faster than once per row."""
    from sklearn.feature_extraction.text import HashingVectorizer

    word_lists = text.str.head(_MAX_CHARACTER_COUNT).str.to_lowercase().str.extract_all(r"\S+")
    rows, word_indices, words = _index_tokens(word_lists)
    if not words:
        return scipy.sparse.csr_array((len(text), _HASH_COUNT), dtype=np.float32)
    vectorizer = HashingVectorizer(
        analyzer="char_wb",
        ngram_range=_CHARACTER_NGRAM_RANGE,
        n_features=_HASH_COUNT,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    ngrams_by_word = scipy.sparse.csr_array(vectorizer.transform(words))
    # A sparse product allocates memory for each column, so unused hashes are left out of it.
    hashes, hash_indices = np.unique(ngrams_by_word.indices, return_inverse=True)
    compact_ngrams = scipy.sparse.csr_array(
        (ngrams_by_word.data, hash_indices, ngrams_by_word.indptr)
    )
    counts = _count_pairs(rows, word_indices, (len(text), len(words))) @ compact_ngrams
    counts.sort_indices()
    return scipy.sparse.csr_array(
        (counts.data, hashes[counts.indices], counts.indptr), (len(text), _HASH_COUNT)
    )
