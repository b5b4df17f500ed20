"""The numbers and charts of a report, section by section."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee import analysis
from committee.core.metrics import (
    LOSSES,
    choose_loss,
    class_scores,
    confusion_matrix,
    loss_names,
    mae,
    usual_scores,
)
from committee.core.view import EnsembleView
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.types import Labels
from committee.engine.runtime.arrays import Floats, Indices
from committee.reporting import plots
from committee.reporting.baselines import baseline_predictions
from committee.reporting.charts import chart

# The page's tables list at most this many of each.
_MAX_MEMBERS = 10
_MAX_COLUMNS = 12
_MAX_CLASSES = 10
_MAX_PAIRED_MEMBERS = 55
_MIN_MEMBERS_FOR_MAJORITY = 3
_ERROR_PERCENTILES = (25, 50, 75, 90, 95, 99)
# Permutation importance shuffles each column of a wide table less often, and on fewer rows.
_MAX_REPEATS = 3
_MAX_SHUFFLES = 150
_MAX_SHUFFLED_VALUES = 750_000
_MIN_SHUFFLED_ROWS = 500
# Only trees tell which columns they read. Any other model would be run again for every column.
_MAX_COLUMNS_TO_VARY = 2000


class ChartSection(NamedTuple):
    """A chart, and the numbers that its caption quotes."""

    chart: str
    statistics: dict[str, float]


@dataclass(frozen=True, eq=False)
class Findings:
    """A model and some rows. Each section is a property, and None where it does not apply."""

    view: EnsembleView
    data: Dataset
    y: Labels
    predicted: Floats
    row_names: NDArray[np.generic]

    def take(self, rows: Indices) -> Self:
        # A table of its own encodes these rows alone, and not all the others with them.
        table = Table(self.table.schema, self.table.take(rows).source)
        data = replace(self.data.take(rows), table=table)
        return type(self)(self.view, data, self.y[rows], self.predicted[rows], self.row_names[rows])

    @property
    def table(self) -> Table:
        return self.data.table

    @property
    def is_wide(self) -> bool:
        """Whether running the model once for each column would take too long."""
        return self.table.schema.n_columns > _MAX_COLUMNS_TO_VARY

    @property
    def labels(self) -> Labels:
        return self.view.labels

    @property
    def member_loss(self) -> str:
        """The loss of a member alone. The log loss of a single tree would not be informative."""
        return loss_names(self.view.task)[0]

    @property
    def loss(self) -> str:
        return choose_loss(None, self.view.task, self.view.has_probabilities)

    @property
    def unit(self) -> str:
        """The word for what the ensemble is counted in."""
        return "member" if self.view.rule.members_per_round == 1 else "round"

    @cached_property
    def scores(self) -> dict[str, float]:
        return self._score(self.predicted)

    @property
    def comparison(self) -> dict[str, dict[str, float]]:
        return {"This model": self.scores} | self.member_scores | self.baselines

    @cached_property
    def baselines(self) -> dict[str, dict[str, float]]:
        predictions = baseline_predictions(self.data)
        return {name: self._score(predicted) for name, predicted in predictions.items()}

    @cached_property
    def member_scores(self) -> dict[str, dict[str, float]]:
        if not self.view.rule.members_predict or self.view.n_members == 1:
            return {}
        scores = pd.DataFrame(map(self._score, self.view.round_predictions(self.table)))
        if self.view.rule.votes:  # Members that vote give labels, and no probabilities.
            scores = scores[["accuracy"]]
        is_regression = self.view.task.is_regression
        best = scores["rmse"].idxmin() if is_regression else scores["accuracy"].idxmax()
        return {
            "Its best member": dict(scores.loc[best]),
            "Its average member": dict(scores.mean()),
        }

    @cached_property
    def classes(self) -> pd.DataFrame | None:
        """The classes with the lowest recall."""
        if self.view.task.is_regression:
            return None
        matrix = confusion_matrix(self.data.target, self.predicted, self.data.weight_shares)
        known = slice(self.view.task.n_classes)  # Labels that the model lacks come after these.
        mistakes = (matrix * (1 - np.eye(len(matrix))))[known, known]
        scores = pd.DataFrame(class_scores(matrix))[known].assign(
            name=self.labels,
            share=matrix.sum(axis=1)[known],
            confused_with=[self.labels[row.argmax()] if row.any() else "" for row in mistakes],
        )
        return scores.sort_values("recall", kind="stable")[:_MAX_CLASSES]

    @cached_property
    def members(self) -> pd.DataFrame | None:
        """The most important members, with their share of the weight and their loss alone."""
        if self.view.n_rounds == 1:
            return None
        loss_function = LOSSES[self.member_loss]
        losses = [
            loss_function(self.data.target, predicted, self.data.weight)
            for predicted in self.view.round_predictions(self.table)
        ]
        weights = self.view.round_weights()
        members = pd.DataFrame(
            {"loss": losses, "weight": weights / weights.sum()}, index=self.view.round_names()
        )
        if not self._can_drop_members:
            return members
        importance = self._analyse(analysis.member_importance)["importance"]
        return members.join(importance).nlargest(_MAX_MEMBERS, "importance")

    @cached_property
    def curve(self) -> str | None:
        if self.view.n_rounds == 1 or not self._can_drop_members:
            return None
        return chart(plots.plot_error_curve, self._analyse(analysis.error_curve), self.curve_loss)

    @property
    def curve_loss(self) -> str:
        """The first few trees often give the true class 0, which would dominate a log loss."""
        has_smooth_probabilities = self.view.has_named_members or not self.view.rule.members_predict
        return self.loss if has_smooth_probabilities else self.member_loss

    @cached_property
    def majority(self) -> ChartSection | None:
        if self.view.n_members < _MIN_MEMBERS_FOR_MAJORITY or not self.view.rule.members_predict:
            return None
        curve = self._analyse(analysis.majority_vote_curve)
        return ChartSection(chart(plots.plot_majority_vote, curve), dict(curve.iloc[-1]))

    @cached_property
    def diversity(self) -> ChartSection | None:
        if self.view.n_rounds == 1:
            return None
        pairs = self._analyse(analysis.diversity, max_members=_MAX_PAIRED_MEMBERS)
        return ChartSection(chart(plots.plot_diversity, pairs), dict(pairs.mean()))

    @cached_property
    def margins(self) -> ChartSection | None:
        if self.view.task.is_regression:
            return None
        final = analysis.margins(self.view.model, self.table, self.y)
        stages: Iterable[Floats] = [final]
        if self._can_drop_members:
            stages = analysis.staged_margins(self.view.model, self.table, self.y)
        return ChartSection(chart(plots.plot_margins, stages), {"median": float(np.median(final))})

    @cached_property
    def calibration(self) -> str | None:
        if not self.view.has_probabilities:
            return None
        plot = partial(
            plots.plot_calibration,
            classes=self.view.task.classes,
            sample_weight=self.data.weight_shares,
        )
        return chart(plot, self.y, self.predicted)

    @cached_property
    def residuals(self) -> str | None:
        if self.view.task.is_classification:
            return None
        return chart(plots.plot_residuals, self.data.target.values, self.predicted)

    @cached_property
    def error_percentiles(self) -> dict[int, float]:
        """Percentiles of a regressor's absolute error."""
        errors = mae.of_rows(self.data.target, self.predicted)
        values = np.percentile(
            errors, _ERROR_PERCENTILES, method="inverted_cdf", weights=self.data.weight_shares
        )
        return dict(zip(_ERROR_PERCENTILES, values, strict=True))

    @cached_property
    def columns(self) -> pd.DataFrame | None:
        """The columns with the largest permutation importance."""
        n_columns = self.table.schema.n_columns
        if not n_columns or (self.is_wide and self.view.members.as_trees() is None):
            return None
        n_repeats = int(np.clip(_MAX_SHUFFLES // n_columns, 1, _MAX_REPEATS))
        n_rows = max(_MIN_SHUFFLED_ROWS, _MAX_SHUFFLED_VALUES // n_columns)
        rows = np.sort(np.random.default_rng(0).permutation(self.table.n_rows)[:n_rows])
        importance = self.take(rows)._analyse(analysis.permutation_importance, n_repeats=n_repeats)
        return importance.nlargest(_MAX_COLUMNS, "importance")

    def member_name(self, name: str) -> str:
        """A position gets a number sign, or "5 said oak" would read as a count."""
        return name if self.view.has_named_members else f"#{name}"

    @property
    def _can_drop_members(self) -> bool:
        """A combiner that reads the columns can be fitted again only to its training table."""
        return not self.view.rule.needs_training_table

    def _analyse(self, function: Callable[..., pd.DataFrame], **options: int) -> pd.DataFrame:
        """Call a function of `committee.analysis` on these rows."""
        weight = self.data.weight_shares
        return function(self.view.model, self.table, self.y, sample_weight=weight, **options)

    def _score(self, predicted: Floats) -> dict[str, float]:
        scores = usual_scores(self.data.target, predicted, self.data.weight)
        if self.view.task.is_regression:
            return scores
        # The page shows accuracy first, and the other scores need probabilities.
        accuracy = {"accuracy": scores["accuracy"]}
        return accuracy | scores if self.view.has_probabilities else accuracy
