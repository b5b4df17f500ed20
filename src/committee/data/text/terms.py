"""The hashed word and character n-grams of some texts.

Saved models hold these hashes, so how they are made is part of the file format.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import murmurhash3_32

from committee.data.text.words import split_words
from committee.engine.runtime.arrays import Indices

TermHashes = NDArray[np.uint32]

_CHARACTER_NGRAMS = (3, 4)
_N_CHARACTER_HASHES = 2**31 - 1  # The most that scikit-learn allows.
_WORD_BIT = np.uint32(2**31)  # It keeps the hashes of words apart from those of characters.
_PAIR_MULTIPLIER = np.uint32(0x9E3779B1)
# A word has many character n-grams, which together should not outweigh the word itself by much.
_CHARACTER_VALUE = 0.25


@dataclass(frozen=True, eq=False)
class TermCounts:
    """A matrix of texts by terms, held as the product of two much smaller ones.

    A *token* is a word or a pair of adjacent words. Its *terms* are its own hash and, for a word,
    those of its character n-grams. So each distinct word is cut into n-grams once.

    Tokens and terms are in an order that does not depend on the other texts, so neither does the
    rounding of a sum over one text.
    """

    text_tokens: sparse.csr_array  # It holds 1 + log(count). Words come first, and then pairs.
    token_terms: sparse.csr_array
    hashes: TermHashes  # Each term's hash, in rising order.
    words: list[str]
    word_hashes: TermHashes
    pairs: Indices  # The positions in `words` of each pair's two words.

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        """Count the terms of normalised texts."""
        words, word_ids, text_ids = _read_words(texts)
        is_pair = text_ids[1:] == text_ids[:-1]
        pair_keys = (word_ids[:-1] * len(words) + word_ids[1:])[is_pair]
        pair_keys, pair_ids = np.unique(pair_keys, return_inverse=True)
        pairs = np.column_stack(np.divmod(pair_keys, len(words)))

        rows = np.concatenate([text_ids, text_ids[1:][is_pair]]).astype(np.int32)
        tokens = np.concatenate([word_ids, len(words) + pair_ids]).astype(np.int32)
        shape = (len(texts), len(words) + len(pairs))
        text_tokens = sparse.csr_array((np.ones(len(rows), np.float32), (rows, tokens)), shape)
        text_tokens.data = 1 + np.log(text_tokens.data)
        word_hashes = _hash_words(words)
        token_terms, hashes = _terms_of_tokens(words, word_hashes, pairs)
        return cls(text_tokens, token_terms, hashes, words, word_hashes, pairs)

    def take(self, texts: Indices) -> Self:
        """The counts of these texts, with every token and term kept."""
        return replace(self, text_tokens=self.text_tokens[texts])


def _read_words(texts: Sequence[str]) -> tuple[list[str], Indices, Indices]:
    """The sorted distinct words, and for each use of one, its position there and its text."""
    split = [split_words(text) for text in texts]
    words = sorted(set(chain.from_iterable(split)))
    positions = {word: position for position, word in enumerate(words)}
    word_ids = np.fromiter(map(positions.__getitem__, chain.from_iterable(split)), np.intp)
    return words, word_ids, np.repeat(np.arange(len(texts)), list(map(len, split)))


def _hash_words(words: Sequence[str]) -> TermHashes:
    hashes = [murmurhash3_32(word, positive=True) for word in words]
    return np.array(hashes, np.uint32) | _WORD_BIT


def _terms_of_tokens(
    words: list[str], word_hashes: TermHashes, pairs: Indices
) -> tuple[sparse.csr_array, TermHashes]:
    from sklearn.feature_extraction.text import HashingVectorizer  # Only text needs it.

    vectoriser = HashingVectorizer(
        analyzer="char_wb",
        ngram_range=_CHARACTER_NGRAMS,
        n_features=_N_CHARACTER_HASHES,
        lowercase=False,
        alternate_sign=False,
        norm=None,
    )
    # The digits of a serial number would tell its place in a sorted file, so a number is only ever
    # a whole word.
    spelled = ["" if word.isdigit() or len(word) == 1 else word for word in words]
    ngrams = vectoriser.transform(spelled).tocoo()
    pair_hashes = word_hashes[pairs[:, 0]] * _PAIR_MULTIPLIER + word_hashes[pairs[:, 1]]

    n_tokens = len(words) + len(pairs)
    all_hashes = [word_hashes, pair_hashes | _WORD_BIT, ngrams.col.astype(np.uint32)]
    hashes, terms = np.unique(np.concatenate(all_hashes), return_inverse=True)
    tokens = np.concatenate([np.arange(n_tokens), ngrams.row])
    values = np.repeat([1, 1, _CHARACTER_VALUE], list(map(len, all_hashes)))
    positions = (tokens.astype(np.int32), terms.astype(np.int32))
    return sparse.csr_array((values.astype(np.float32), positions), (n_tokens, len(hashes))), hashes
