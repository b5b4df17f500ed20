"""All that a fit decided, so that it can be repeated without a clock."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from committee.auto.portfolio import Entry, TableShape
from committee.core.parameters import ParameterError, check_number
from committee.core.splitters import CVLike, Fold, make_folds
from committee.data.dataset import Dataset

_FOLDS_UP_TO_ROWS = {10: 2000, 8: 20_000, 6: 50_000, 4: 100_000}
_MOST_FORWARD_FOLDS = 5
_MOST_HELD_ROWS, _MOST_HELD_CELLS = 50_000, 250_000


class Recipe(NamedTuple):
    stages: dict[str, int]  # by member
    seed: int
    n_folds: int  # 1: a holdout
    most_rows: int  # that one fit learns from

    @classmethod
    def within(cls, seconds: float, shape: TableShape, first: Entry, seed: int) -> "Recipe":
        """As many folds and rows as leave most of the nominal seconds for other members."""
        one_fit = sum(first.cost(stage, shape.n_rows) for stage in range(2))
        fitting = (n for n, most in _FOLDS_UP_TO_ROWS.items() if shape.n_rows <= most)
        n_folds = next((n for n in fitting if 5 * n * one_fit <= seconds), 1)
        most_rows = shape.n_rows
        while most_rows > 500 and 4 * first.cost(0, most_rows) > seconds:
            most_rows = 3 * most_rows // 4
        return cls({}, seed, n_folds, most_rows)

    def following(self, given: Any, entries: Mapping[str, Entry]) -> "Recipe":
        """A user's recipe, with this one's values for what it leaves out."""
        is_sound = isinstance(given, Mapping) and set(given) <= set(self._fields)
        if not (is_sound and isinstance(given.get("stages"), Mapping) and given["stages"]):
            raise ParameterError(
                "recipe must be a fitted committee's recipe_, or a dict such as "
                f"{{'stages': {{'boosting': 3}}}}, not {given!r}."
            )
        recipe = self._replace(**given)
        for name, n_stages in recipe.stages.items():
            if name not in entries:
                raise ParameterError(f"recipe names {name!r}, but the members are {[*entries]}.")
            most = len(entries[name].values)
            check_number(f"recipe's stages of {name!r}", n_stages, 1, most, integer=True)
        for field, least in [("seed", 0), ("n_folds", 1), ("most_rows", 1)]:
            check_number(f"recipe's {field}", getattr(recipe, field), least, integer=True)
        return recipe

    def folds(self, cv: CVLike, data: Dataset) -> list[Fold]:
        """`cv` is the user's, and overrules the number of folds."""
        if cv is not None:
            return make_folds(cv, data, self.seed)
        most_held = min(_MOST_HELD_ROWS, _MOST_HELD_CELLS // data.target.n_outputs, self.most_rows)
        if data.times is None:
            own = self.n_folds if self.n_folds > 1 else min(0.2, most_held / data.n_rows)
            return make_folds(own, data, self.seed)
        folds = make_folds(_MOST_FORWARD_FOLDS, data, self.seed)
        if self.n_folds > 1:
            return folds
        train, test = folds[-1]
        return [Fold(train, test[:: 1 + len(test) // most_held])]


def usual_seconds(shape: TableShape, first: Entry) -> float:
    """The nominal seconds of a fit with no budget. They grow with the root of the table's size."""
    size = shape.n_rows * (10 + shape.row_cells) * shape.trees_a_round**0.5
    return max(min(0.05 * np.sqrt(size), 600), 3, 8 * first.cost(0, shape.n_rows))
