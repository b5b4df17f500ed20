"""What a report says, section by section."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from committee import analysis
from committee.analysis.diagnostics.subsets import alone, round_names
from committee.analysis.parts import EnsembleView
from committee.analysis.truth import Truth, likeliest
from committee.core.metrics import class_scores, confusion, score
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.reporting import plots
from committee.reporting.baselines import baseline_predictions
from committee.reporting.charts import chart

_MOST_MEMBERS, _MOST_COLUMNS, _MOST_CLASSES = 10, 12, 10
_MOST_SHUFFLES = 150  # wide tables get fewer than three a column,
_SHUFFLED_ROWS, _FEWEST_ROWS = 750_000, 500  # and very wide ones fewer rows in each


@dataclass(frozen=True, eq=False)
class Findings:
    """A model and some rows. Each section is a property, and None where it does not apply."""

    parts: EnsembleView
    table: Table
    y: NDArray[Any]
    truth: Truth
    predicted: Floats
    row_names: NDArray[Any]
    labels: Any  # the classes as the training file spelled them: 01, not 1

    def take(self, rows: NDArray[np.intp]) -> Self:
        table = Table(self.table.schema, self.table.take(rows).source)
        rest = self.y[rows], self.truth.take(rows), self.predicted[rows], self.row_names[rows]
        return type(self)(self.parts, table, *rest, self.labels)

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.parts.model, "predict_proba")

    @property
    def loss(self) -> str:
        return self.truth.choose_loss(None, self.has_probabilities)

    @property
    def unit(self) -> str:
        return "member" if self.parts.members_per_round == 1 else "round"

    @cached_property
    def scores(self) -> dict[str, float]:
        return self._score(self.predicted)

    @property
    def comparison(self) -> dict[str, dict[str, float]]:
        return {"This model": self.scores} | self.member_scores | self.baselines

    @cached_property
    def baselines(self) -> dict[str, dict[str, float]]:
        found = baseline_predictions(self.table, self.truth)
        return {name: self._score(predicted) for name, predicted in found.items()}

    @cached_property
    def member_scores(self) -> dict[str, dict[str, float]]:
        if not self.parts.members_predict or len(self.parts) == 1:
            return {}
        every = pd.DataFrame(map(self._score, alone(self.parts, self.table)))
        if getattr(self.parts.rule, "votes", False):  # they are asked for labels alone
            every = every[["accuracy"]]
        best = every["rmse"].idxmin() if "rmse" in every else every["accuracy"].idxmax()
        return {"Its best member": dict(every.loc[best]), "Its average member": dict(every.mean())}

    @cached_property
    def classes(self) -> pd.DataFrame | None:
        """The classes that are missed most often."""
        if self.parts.classes is None:
            return None
        size = len(self.parts.classes) + 1  # the last stands for labels that the model lacks
        predicted = np.pad(self.predicted.round(14), [(0, 0), (0, 1)])
        matrix = confusion(self.truth.values % size, predicted, self.truth.weight)
        mistakes = (matrix * (1 - np.eye(size)))[:-1, :-1]
        found = pd.DataFrame(class_scores(matrix))[:-1].assign(
            name=self.labels,
            share=matrix.sum(axis=1)[:-1],
            taken_for=[self.labels[row.argmax()] if row.any() else "" for row in mistakes],
        )
        return found.sort_values("recall", kind="stable")[:_MOST_CLASSES]

    @cached_property
    def members(self) -> pd.DataFrame | None:
        if self.parts.n_rounds == 1:
            return None
        loss = self.truth.loss_names[0]  # a tree's own log loss would say little
        own = [self.truth.loss(each, loss) for each in alone(self.parts, self.table)]
        weights = self.parts.weights[:: self.parts.members_per_round]
        found = pd.DataFrame({"own": own, "say": weights / weights.sum()}, round_names(self.parts))
        if not self._has_subsets:
            return found
        importance = self._ask(analysis.member_importance)["importance"]
        return found.join(importance).nlargest(_MOST_MEMBERS, "importance")

    @cached_property
    def curve(self) -> str | None:
        if self.parts.n_rounds == 1 or not self._has_subsets:
            return None
        return chart(plots.plot_error_curve, self._ask(analysis.error_curve), self.curve_loss)

    @property
    def curve_loss(self) -> str:
        """A few trees give many a class nothing, which would swamp a log loss."""
        is_smooth = hasattr(self.parts.model, "member_names_") or not self.parts.members_predict
        return self.loss if is_smooth else self.truth.loss_names[0]

    @cached_property
    def majority(self) -> dict[str, Any] | None:
        if len(self.parts) < 3 or not self.parts.members_predict:
            return None
        curve = self._ask(analysis.majority_vote_curve)
        return {"chart": chart(plots.plot_majority_vote, curve), **curve.iloc[-1]}

    @cached_property
    def diversity(self) -> dict[str, Any] | None:
        if self.parts.n_rounds == 1:
            return None
        pairs = self._ask(analysis.diversity, max_members=55)
        return {"chart": chart(plots.plot_diversity, pairs), **pairs.mean()}

    @cached_property
    def margins(self) -> dict[str, Any] | None:
        if self.parts.classes is None:
            return None
        given = self.parts.model, self.table, self.y
        last = analysis.margins(*given)
        stages = analysis.staged_margins(*given) if self._has_subsets else last
        return {"chart": chart(plots.plot_margins, stages), "median": np.median(last)}

    @cached_property
    def calibration(self) -> str | None:
        if not self.has_probabilities:
            return None
        given = self.y, self.predicted, self.parts.classes, self.truth.weight
        return chart(plots.plot_calibration, *given)

    @cached_property
    def residuals(self) -> str | None:
        if self.parts.classes is not None:
            return None
        return chart(plots.plot_residuals, self.truth.values, self.predicted)

    @cached_property
    def misses(self) -> dict[int, float]:
        """Percentiles of a regressor's absolute error."""
        levels, misses = [25, 50, 75, 90, 95, 99], self.truth.row_losses(self.predicted, "mae")
        found = np.percentile(misses, levels, method="inverted_cdf", weights=self.truth.weight)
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
        return name if hasattr(self.parts.model, "member_names_") else f"#{name}"

    def answer(self, row: int) -> dict[str, Any]:
        """What the model said of a row, and what was true."""
        said = {"name": self.row_names[row], "truth": self.y[row]}
        if self.parts.classes is None:
            return said | {"truth": self.truth.values[row, 0], "said": self.predicted[row, 0]}
        best = likeliest(self.predicted[[row]])[0]
        said |= {"truth": self.labels[code]} if (code := self.truth.values[row]) >= 0 else {}
        return said | {"said": self.labels[best], "share": self.predicted[row, best]}

    @property
    def _has_subsets(self) -> bool:
        """A combiner that reads the columns can be fitted again only to its training table."""
        return not getattr(self.parts.rule, "passthrough", False)

    def _ask(self, function: Any, **options: Any) -> pd.DataFrame:
        given = self.parts.model, self.table, self.y
        return function(*given, sample_weight=self.truth.weight, **options)

    def _score(self, predicted: Floats) -> dict[str, float]:
        truth = self.truth
        if truth.classes is None:
            targets = zip(truth.values.T, predicted.T, strict=True)
            return dict(pd.DataFrame(score(*each, truth.weight) for each in targets).mean())
        if truth.values.min() < 0:  # a label that the model lacks reads this last column
            predicted = np.pad(predicted, [(0, 0), (0, 1)])
        scores = score(truth.values, predicted.round(14), truth.weight)
        return {"accuracy": scores["accuracy"]} | (scores if self.has_probabilities else {})
