"""What a report says, section by section."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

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
    predicted_classes,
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

_MOST_MEMBERS, _MOST_COLUMNS, _MOST_CLASSES = 10, 12, 10
_MOST_SHUFFLES = 150  # wide tables get fewer than three a column,
_SHUFFLED_ROWS, _FEWEST_ROWS = 750_000, 500  # and very wide ones fewer rows in each


@dataclass(frozen=True, eq=False)
class Findings:
    """A model and some rows. Each section is a property, and None where it does not apply."""

    view: EnsembleView
    data: Dataset
    y: Labels
    predicted: Floats
    row_names: NDArray[Any]

    def take(self, rows: Indices) -> Self:
        # A table of its own encodes these rows alone, and not all the others with them.
        table = Table(self.table.schema, self.table.take(rows).source)
        data = replace(self.data.take(rows), table=table)
        return type(self)(self.view, data, self.y[rows], self.predicted[rows], self.row_names[rows])

    @property
    def table(self) -> Table:
        return self.data.table

    @property
    def labels(self) -> Labels:
        return self.view.labels

    @property
    def member_loss(self) -> str:
        """The loss of a member alone. A single tree's log loss would say little."""
        return loss_names(self.view.task)[0]

    @property
    def loss(self) -> str:
        return choose_loss(None, self.view.task, self.view.has_probabilities)

    @property
    def unit(self) -> str:
        return "member" if self.view.rule.members_per_round == 1 else "round"

    @cached_property
    def scores(self) -> dict[str, float]:
        return self._score(self.predicted)

    @property
    def comparison(self) -> dict[str, dict[str, float]]:
        return {"This model": self.scores} | self.member_scores | self.baselines

    @cached_property
    def baselines(self) -> dict[str, dict[str, float]]:
        found = baseline_predictions(self.data)
        return {name: self._score(predicted) for name, predicted in found.items()}

    @cached_property
    def member_scores(self) -> dict[str, dict[str, float]]:
        if not self.view.rule.members_predict or self.view.n_members == 1:
            return {}
        every = pd.DataFrame(map(self._score, self.view.round_predictions(self.table)))
        if self.view.rule.votes:  # they are asked for labels alone
            every = every[["accuracy"]]
        best = every["rmse"].idxmin() if "rmse" in every else every["accuracy"].idxmax()
        return {"Its best member": dict(every.loc[best]), "Its average member": dict(every.mean())}

    @cached_property
    def classes(self) -> pd.DataFrame | None:
        """The classes that are missed most often."""
        if self.view.task.is_regression:
            return None
        matrix = confusion_matrix(self.data.target, self.predicted, self.data.weight_shares)
        known = slice(self.view.task.n_classes)  # Labels that the model lacks come after these.
        mistakes = (matrix * (1 - np.eye(len(matrix))))[known, known]
        found = pd.DataFrame(class_scores(matrix))[known].assign(
            name=self.labels,
            share=matrix.sum(axis=1)[known],
            taken_for=[self.labels[row.argmax()] if row.any() else "" for row in mistakes],
        )
        return found.sort_values("recall", kind="stable")[:_MOST_CLASSES]

    @cached_property
    def members(self) -> pd.DataFrame | None:
        if self.view.n_rounds == 1:
            return None
        loss = LOSSES[self.member_loss]
        own = [
            loss(self.data.target, each, self.data.weight)
            for each in self.view.round_predictions(self.table)
        ]
        weights = self.view.round_weights()
        found = pd.DataFrame({"own": own, "say": weights / weights.sum()}, self.view.round_names())
        if not self._has_subsets:
            return found
        importance = self._ask(analysis.member_importance)["importance"]
        return found.join(importance).nlargest(_MOST_MEMBERS, "importance")

    @cached_property
    def curve(self) -> str | None:
        if self.view.n_rounds == 1 or not self._has_subsets:
            return None
        return chart(plots.plot_error_curve, self._ask(analysis.error_curve), self.curve_loss)

    @property
    def curve_loss(self) -> str:
        """A few trees give many a class nothing, which would swamp a log loss."""
        is_smooth = self.view.has_named_members or not self.view.rule.members_predict
        return self.loss if is_smooth else self.member_loss

    @cached_property
    def majority(self) -> dict[str, Any] | None:
        if self.view.n_members < 3 or not self.view.rule.members_predict:
            return None
        curve = self._ask(analysis.majority_vote_curve)
        return {"chart": chart(plots.plot_majority_vote, curve), **curve.iloc[-1]}

    @cached_property
    def diversity(self) -> dict[str, Any] | None:
        if self.view.n_rounds == 1:
            return None
        pairs = self._ask(analysis.diversity, max_members=55)
        return {"chart": chart(plots.plot_diversity, pairs), **pairs.mean()}

    @cached_property
    def margins(self) -> dict[str, Any] | None:
        if self.view.task.is_regression:
            return None
        given = self.view.model, self.table, self.y
        last = analysis.margins(*given)
        stages = analysis.staged_margins(*given) if self._has_subsets else last
        return {"chart": chart(plots.plot_margins, stages), "median": np.median(last)}

    @cached_property
    def calibration(self) -> str | None:
        if not self.view.has_probabilities:
            return None
        given = self.y, self.predicted, self.view.task.classes, self.data.weight_shares
        return chart(plots.plot_calibration, *given)

    @cached_property
    def residuals(self) -> str | None:
        if self.view.task.is_classification:
            return None
        return chart(plots.plot_residuals, self.data.target.values, self.predicted)

    @cached_property
    def misses(self) -> dict[int, float]:
        """Percentiles of a regressor's absolute error."""
        levels, misses = [25, 50, 75, 90, 95, 99], mae.of_rows(self.data.target, self.predicted)
        found = np.percentile(
            misses, levels, method="inverted_cdf", weights=self.data.weight_shares
        )
        return dict(zip(levels, found, strict=True))

    @cached_property
    def columns(self) -> pd.DataFrame | None:
        if not (n_columns := self.table.schema.n_columns):
            return None
        n_repeats = int(np.clip(_MOST_SHUFFLES // n_columns, 1, 3))
        n_rows = max(_FEWEST_ROWS, _SHUFFLED_ROWS // n_columns)
        rows = np.sort(np.random.default_rng(0).permutation(self.table.n_rows)[:n_rows])
        found = self.take(rows)._ask(analysis.permutation_importance, n_repeats=n_repeats)
        return found.nlargest(_MOST_COLUMNS, "importance")

    def member_name(self, name: str) -> str:
        """A position gets a sign, or "5 said oak" would read as a count."""
        return name if self.view.has_named_members else f"#{name}"

    def answer(self, row: int) -> dict[str, Any]:
        """What the model said of a row, and what was true."""
        said = {"name": self.row_names[row], "truth": self.y[row]}
        if self.view.task.is_regression:
            return said | {"truth": self.data.target.values[row, 0], "said": self.predicted[row, 0]}
        best = predicted_classes(self.predicted[[row]])[0]
        said |= {"truth": self.labels[code]} if (code := self.data.target.values[row]) >= 0 else {}
        return said | {"said": self.labels[best], "share": self.predicted[row, best]}

    @property
    def _has_subsets(self) -> bool:
        """A combiner that reads the columns can be fitted again only to its training table."""
        return not self.view.rule.needs_training_table

    def _ask(self, function: Any, **options: Any) -> pd.DataFrame:
        given = self.view.model, self.table, self.y
        return function(*given, sample_weight=self.data.weight_shares, **options)

    def _score(self, predicted: Floats) -> dict[str, float]:
        scores = usual_scores(self.data.target, predicted, self.data.weight)
        if self.view.task.is_regression:
            return scores
        return {"accuracy": scores["accuracy"]} | (scores if self.view.has_probabilities else {})
