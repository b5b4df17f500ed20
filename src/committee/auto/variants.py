"""Further candidates, whose settings are drawn at random around those of the portfolio.

The name "boosting #3" stands for the third draw around "boosting", and "boosting #3.5" for the
fifth draw, which was made around the third. The name and the search's seed determine the settings.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, Unpack
from zlib import crc32

import numpy as np

from committee.auto.candidate import Candidate
from committee.auto.families import BoostingOptions, CandidateFactory, NetworkOptions

MAX_VARIANTS = 100  # A search tries no more than these, of all candidates together.

_NUMBERS = re.compile(r" #([1-9][0-9]*(?:\.[1-9][0-9]*)*)$")
_LATER_DRAW_SCALE = 0.6  # A draw around a variant moves less far than one around the portfolio's.
_MAX_BINS = 1024

DrawNumbers: TypeAlias = tuple[int, ...]


class Variants:
    """Makes variants by name. `make_portfolio` gives all candidates as some draws vary them."""

    def __init__(self, make_portfolio: Callable[[DrawNumbers], Sequence[Candidate]]) -> None:
        self._make_portfolio = make_portfolio

    def named(self, name: str) -> Candidate:
        portfolio = self._make_portfolio(draw_numbers(name))
        original = original_name(name)
        return next(each for each in portfolio if each.name == original)._replace(name=name)


def variant_name(parent: str, number: int) -> str:
    """The name of a draw around a candidate, which may be a variant itself."""
    return f"{parent}.{number}" if draw_numbers(parent) else f"{parent} #{number}"


def original_name(name: str) -> str:
    """The name of the candidate that this one is, or is a variant of."""
    return _NUMBERS.sub("", str(name))


def draw_numbers(name: str) -> DrawNumbers:
    """The draws that lead to a variant. Any other candidate has none."""
    match = _NUMBERS.search(name)
    return tuple(map(int, match[1].split("."))) if match else ()


class _Draws:
    """A random generator for each of the draws that lead to a variant."""

    def __init__(self, seed: int, name: str, numbers: DrawNumbers) -> None:
        key = crc32(name.encode())
        self._generators = [np.random.default_rng([seed, number, key]) for number in numbers]

    def scaled(self, value: float, max_factor: float) -> float:
        """The value times a log-uniform factor for each draw, the first within `max_factor`."""
        first, *later = (rng.uniform(-1, 1) for rng in self._generators)
        return float(value * max_factor ** (first + _LATER_DRAW_SCALE * sum(later)))


@dataclass(frozen=True)
class VariantFactory(CandidateFactory):
    """Moves each setting at random. A kind of candidate that it does not know gets a new seed."""

    seed: int
    numbers: DrawNumbers

    def boosting(
        self,
        name: str,
        *,
        learning_rate: float,
        max_leaf_nodes: int,
        min_samples_leaf: int,
        max_features: float,
        **options: Unpack[BoostingOptions],
    ) -> Candidate:
        scaled = _Draws(self.seed, name, self.numbers).scaled
        options["subsample"] = float(np.clip(scaled(options.get("subsample", 1), 1.3), 0.3, 1))
        options["l2_regularization"] = scaled(options.get("l2_regularization", 0.5), 10)
        options["max_bins"] = round(np.clip(scaled(options.get("max_bins", 255), 4), 8, _MAX_BINS))
        return super().boosting(
            name,
            # A search that gets as far as variants has the time for smaller steps.
            learning_rate=scaled(0.7 * learning_rate, 1.5),
            max_leaf_nodes=max(round(scaled(max_leaf_nodes, 2.5)), 2),
            min_samples_leaf=max(round(scaled(min_samples_leaf, 4)), 1),
            max_features=min(scaled(max_features, 2.5), 1.0),
            **options,
        )

    def network(
        self,
        name: str,
        *,
        hidden: tuple[int, ...],
        learning_rate: float,
        weight_decay: float,
        **options: Unpack[NetworkOptions],
    ) -> Candidate:
        scaled = _Draws(self.seed, name, self.numbers).scaled
        width_factor = scaled(0.9, 1.7)
        options["n_pieces"] = round(scaled(options.get("n_pieces", 0), 2.5))
        options["dropout"] = min(scaled(options.get("dropout", 0.0), 2), 0.5)
        if "category_penalty" in options:
            options["category_penalty"] = scaled(options["category_penalty"], 4)
        return super().network(
            name,
            hidden=tuple(8 * math.ceil(width * width_factor / 8) for width in hidden),
            learning_rate=scaled(learning_rate, 2),
            weight_decay=scaled(weight_decay, 4),
            **options,
        )

    def kernel_ridge(
        self,
        name: str,
        *,
        kernel: Literal["laplace", "gauss"],
        rotates: bool = False,
        n_pieces: int = 0,
    ) -> Candidate:
        """It tunes its own bandwidth and penalty, so only its inputs are varied."""
        n_pieces = round(_Draws(self.seed, name, self.numbers).scaled(n_pieces or 3, 4))
        return super().kernel_ridge(name, kernel=kernel, rotates=rotates, n_pieces=n_pieces)

    def neighbours(self, name: str, *, n_neighbors: int) -> Candidate:
        scaled = _Draws(self.seed, name, self.numbers).scaled
        return super().neighbours(name, n_neighbors=math.ceil(scaled(n_neighbors, 4)))

    def _forest(self, name: str, estimator_class: type, extra_leaf_rows: int) -> Candidate:
        scaled = _Draws(self.seed, name, self.numbers).scaled
        return super()._forest(name, estimator_class, int(scaled(1 + extra_leaf_rows, 6)))
