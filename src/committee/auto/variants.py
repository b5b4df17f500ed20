"""Further candidates, whose settings are drawn at random around those of the portfolio.

A variant's name, such as "boosting #3", and the search's seed determine its settings.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Unpack
from zlib import crc32

import numpy as np

from committee.auto.candidate import Candidate
from committee.auto.families import BoostingOptions, CandidateFactory, NetworkOptions

MAX_VARIANTS = 100  # A search tries no more than these, of all candidates together.

_NUMBER = re.compile(r" #([1-9][0-9]*)$")


class Variants:
    """`make_portfolio` gives the candidates, with the settings of the variants of some number."""

    def __init__(self, make_portfolio: Callable[[int], Sequence[Candidate]]) -> None:
        self._make_portfolio = make_portfolio
        self._by_number: dict[int, dict[str, Candidate]] = {}

    def of(self, name: str, number: int) -> Candidate:
        """A variant of the named candidate of the portfolio."""
        if number not in self._by_number:
            self._by_number[number] = {each.name: each for each in self._make_portfolio(number)}
        return self._by_number[number][name]._replace(name=f"{name} #{number}")

    def named_among(self, names: Iterable[str]) -> list[Candidate]:
        """The variants that have any of these names."""
        matches = [(name, _NUMBER.search(name)) for name in names]
        return [self.of(original_name(name), int(match[1])) for name, match in matches if match]


def original_name(name: str) -> str:
    """The name of the candidate that this one is, or is a variant of."""
    return _NUMBER.sub("", str(name))


def variant_order(name: str) -> tuple[int, str]:
    """A key by which a stable sort leaves other candidates as they are, and puts variants last."""
    match = _NUMBER.search(name)
    return (int(match[1]), name) if match else (0, "")


@dataclass(frozen=True)
class VariantFactory(CandidateFactory):
    """Moves each setting at random. A kind of candidate that it does not know gets a new seed."""

    seed: int
    number: int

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
        rng = self._rng(name)
        options["subsample"] = min(_scaled(options.get("subsample", 1.0), 1.3, rng), 1.0)
        options["l2_regularization"] = _scaled(options.get("l2_regularization", 0.5), 10, rng)
        options["max_bins"] = round(_scaled(options.get("max_bins", 255), 4, rng))
        return super().boosting(
            name,
            # A search that gets as far as variants has the time for smaller steps.
            learning_rate=learning_rate * rng.uniform(0.4, 1),
            max_leaf_nodes=max(round(_scaled(max_leaf_nodes, 2.5, rng)), 2),
            min_samples_leaf=max(round(_scaled(min_samples_leaf, 4, rng)), 1),
            max_features=min(_scaled(max_features, 2.5, rng), 1.0),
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
        rng = self._rng(name)
        width_factor = rng.choice([0.5, 1, 1.5])
        options["n_pieces"] = round(_scaled(options.get("n_pieces", 0), 2.5, rng))
        options["dropout"] = min(_scaled(options.get("dropout", 0), 2, rng), 0.5)
        if "category_penalty" in options:
            options["category_penalty"] = _scaled(options["category_penalty"], 4, rng)
        return super().network(
            name,
            hidden=tuple(round(width * width_factor) for width in hidden),
            learning_rate=_scaled(learning_rate, 2, rng),
            weight_decay=_scaled(weight_decay, 4, rng),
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
        n_pieces = int(self._rng(name).choice([0, 2, 4, 8, 16]))
        return super().kernel_ridge(name, kernel=kernel, rotates=rotates, n_pieces=n_pieces)

    def neighbours(self, name: str, *, n_neighbors: int) -> Candidate:
        return super().neighbours(name, n_neighbors=round(_scaled(n_neighbors, 4, self._rng(name))))

    def _forest(self, name: str, estimator_class: type, extra_leaf_rows: int) -> Candidate:
        extra_leaf_rows = int(self._rng(name).choice([0, 1, 2, 4, 8, 16]))
        return super()._forest(name, estimator_class, extra_leaf_rows)

    def _rng(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.number, crc32(name.encode())])


def _scaled(value: float, max_factor: float, rng: np.random.Generator) -> float:
    """The value times a factor that is log-uniform between `max_factor` and its inverse."""
    return float(value * max_factor ** rng.uniform(-1, 1))
