"""All that a search decided, so that its fit can be repeated without a clock."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from committee.auto.candidate import Candidate, TableShape
from committee.auto.variants import original_name
from committee.core.parameters import ParameterError, check_number
from committee.core.splitters import CVLike, Fold, make_folds
from committee.data.dataset import Dataset

_MAX_ROWS_BY_N_FOLDS = {10: 2000, 8: 150_000, 6: 250_000, 4: 500_000}
_MIN_FOLDS = min(_MAX_ROWS_BY_N_FOLDS)
_MAX_FORWARD_FOLDS = 5

MAX_SHUFFLES = 8
_MAX_SHUFFLED_ROWS = 50_000  # The shuffles together have at most so many rows.
_MAX_SHUFFLED_VALUES = 4_000_000  # This bounds the memory of their folds' copies of the table.

# The budget must be this many times the cost of the first candidate's first two stages on all
# folds, or there are fewer folds. Other members gain more than further folds do, but a holdout
# loses so much against the fewest folds that they get a smaller margin.
_BUDGET_MARGIN_FOR_FOLDS = 40
_BUDGET_MARGIN_FOR_FEWEST_FOLDS = 5
# The holdout of a short table has too few rows to blend on, so the margin is smaller still.
_BUDGET_MARGIN_FOR_SHORT_TABLE = 2
_SHORT_TABLE_ROWS = 5000
# It must be this many times the cost of one fit of its first stage, or there are fewer rows.
_BUDGET_MARGIN_FOR_ROWS = 4
_BUDGET_MARGIN_FOR_TEXT = 2  # The scorers of texts may take half of the budget.
_SAMPLED_ROWS_FLOOR = 500  # A sample of no more rows than this is not shrunk further.

_HOLDOUT_FRACTION = 0.2
_MAX_HOLDOUT_ROWS = 50_000
_MAX_HOLDOUT_OUTPUTS = 250_000  # This bounds its rows times the classes.


class Recipe(NamedTuple):
    """The fields are public, as the keys of `recipe_`."""

    stages: dict[str, int]  # This says how many stages each candidate trained for, by its name.
    seed: int
    n_folds: int  # 1 stands for a holdout.
    most_rows: int  # No fit learns from more rows.
    shuffles: dict[str, int]  # This says on how many shuffles of the folds, for those with several.

    @classmethod
    def within(cls, seconds: float, shape: TableShape, first: Candidate, seed: int) -> Self:
        """As many folds and rows as leave most of the nominal seconds for other candidates."""
        one_fold = first.cost(0, shape.n_rows) + first.cost(1, shape.n_rows)
        text_seconds = _BUDGET_MARGIN_FOR_TEXT * shape.text_seconds(shape.n_rows)
        margins = dict.fromkeys(_MAX_ROWS_BY_N_FOLDS, _BUDGET_MARGIN_FOR_FOLDS)
        is_short = shape.n_rows <= _SHORT_TABLE_ROWS
        margins[_MIN_FOLDS] = (
            _BUDGET_MARGIN_FOR_SHORT_TABLE if is_short else _BUDGET_MARGIN_FOR_FEWEST_FOLDS
        )
        affordable = [
            n_folds
            for n_folds, max_rows in _MAX_ROWS_BY_N_FOLDS.items()
            if shape.n_rows <= max_rows
            and n_folds * (margins[n_folds] * one_fold + text_seconds) <= seconds
        ]
        n_rows = shape.n_rows
        while (
            n_rows > _SAMPLED_ROWS_FLOOR
            and _BUDGET_MARGIN_FOR_ROWS * first.cost(0, n_rows)
            + _BUDGET_MARGIN_FOR_TEXT * shape.text_seconds(n_rows)
            > seconds
        ):
            n_rows = 3 * n_rows // 4
        return cls(
            stages={}, seed=seed, n_folds=max(affordable, default=1), most_rows=n_rows, shuffles={}
        )

    @property
    def n_steps(self) -> int:
        return sum(self.stages.values()) + sum(count - 1 for count in self.shuffles.values())

    def overridden_by(self, given: object, candidates: Sequence[Candidate]) -> Self:
        """The user's recipe, checked, with this one's values for what it leaves out."""
        if not (
            isinstance(given, Mapping)
            and set(given) <= set(self._fields)
            and isinstance(given.get("stages"), Mapping)
            and given["stages"]
        ):
            raise ParameterError(
                "recipe must be a fitted committee's recipe_, or a dict such as "
                f"{{'stages': {{'boosting': 3}}}}, not {given!r}."
            )
        recipe = self._replace(**given)
        max_stages = {candidate.name: candidate.n_stages for candidate in candidates}
        extras = [candidate.name for candidate in candidates if candidate.is_extra]
        # An extra member is trained unless the recipe says that it had no stage.
        recipe = recipe._replace(stages=dict.fromkeys(extras, 1) | dict(recipe.stages))
        for name, n_stages in recipe.stages.items():
            original = original_name(name)
            if original not in max_stages or (original in extras and original != name):
                raise ParameterError(f"recipe names {name!r}, but the members are {[*max_stages]}.")
            label = f"recipe's stages of {name!r}"
            check_number(
                label, n_stages, int(name not in extras), max_stages[original], integer=True
            )
        recipe._check_shuffles()
        if not any(recipe.stages.values()):
            raise ParameterError("recipe must give some member a stage.")
        check_number("recipe's seed", recipe.seed, 0, integer=True)
        check_number("recipe's n_folds", recipe.n_folds, 1, integer=True)
        check_number("recipe's most_rows", recipe.most_rows, 1, integer=True)
        return recipe

    def _check_shuffles(self) -> None:
        if not (isinstance(self.shuffles, Mapping) and all(map(self.stages.get, self.shuffles))):
            raise ParameterError(
                "recipe's shuffles must be a dict of counts, for members that have stages, not "
                f"{self.shuffles!r}."
            )
        for name, count in self.shuffles.items():
            check_number(f"recipe's shuffles of {name!r}", count, 1, MAX_SHUFFLES, integer=True)

    def reshuffled_folds(self, cv: CVLike, data: Dataset, n_shuffles: int) -> list[list[Fold]]:
        """The folds of each shuffle after the first. Only the default folds can be repeated."""
        if cv is not None or data.times is not None or self.n_folds == 1:
            return []
        return [make_folds(self.n_folds, data, self.seed + step) for step in range(1, n_shuffles)]

    def folds(self, cv: CVLike, data: Dataset) -> list[Fold]:
        """`cv` is the user's, and overrules the number of folds."""
        if cv is not None:
            return make_folds(cv, data, self.seed)
        if self.n_folds == 1:
            return self._holdout(data)
        n_folds = self.n_folds if data.times is None else _MAX_FORWARD_FOLDS
        return make_folds(n_folds, data, self.seed)

    def _holdout(self, data: Dataset) -> list[Fold]:
        max_rows = min(
            _MAX_HOLDOUT_ROWS, _MAX_HOLDOUT_OUTPUTS // data.target.n_outputs, self.most_rows
        )
        if data.times is None:
            return make_folds(min(_HOLDOUT_FRACTION, max_rows / data.n_rows), data, self.seed)
        latest = make_folds(_MAX_FORWARD_FOLDS, data, self.seed)[-1]
        step = 1 + len(latest.test) // max_rows
        return [Fold(latest.train, latest.test[::step])]


def max_shuffles(shape: TableShape) -> int:
    """How often a search may shuffle the folds. Repeated folds gain little on a long table."""
    by_values = _MAX_SHUFFLED_VALUES / (shape.n_rows * shape.values_per_row)
    return max(int(min(MAX_SHUFFLES, _MAX_SHUFFLED_ROWS / shape.n_rows, by_values)), 1)
