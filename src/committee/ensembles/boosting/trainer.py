"""Set the engine up for some training rows, and grow the rounds on them."""

from committee.core.monotonic import monotonic_signs
from committee.data.table import Table
from committee.engine.binning.bins import bin_table
from committee.engine.binning.columns import ColumnSubset
from committee.engine.grow.leafwise.booster import LeafwiseBooster
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.ensembles.boosting.leaf_values import refit_leaves
from committee.ensembles.boosting.parameters import (
    GradientBoostingParameters,
    TreeParameters,
    is_unset,
    make_leafwise_parameters,
)
from committee.ensembles.boosting.schedule import (
    TreeSchedule,
    automatic_tree_parameters,
    is_wide_and_sparse,
)
from committee.learners.trees.parameters import check_monotonic_outputs


class BoostingTrainer:
    """The binned rows in a `booster`, with the parameters of each round."""

    def __init__(
        self,
        model: GradientBoostingParameters,
        table: Table,
        predictions: RawPredictions,
        automatic_rate: float | None,
        n_threads: int,
        row_share: float = 1.0,
    ) -> None:
        """`automatic_rate` is an automatic fit's learning rate. None gives the fixed defaults.

        `row_share` is the share of the final fit's rows that a search trains on.
        """
        is_sparse = automatic_rate is not None and is_wide_and_sparse(table.numbers)
        if automatic_rate is None:
            self._parameters = TreeParameters.of(model)
        else:
            self._parameters = automatic_tree_parameters(
                model, predictions, automatic_rate, is_sparse, row_share
            )
        signs = monotonic_signs(model.monotonic_cst, table.schema)
        check_monotonic_outputs(signs, predictions.loss.n_outputs, 1)
        subset = ColumnSubset.non_empty(table.numbers)
        leafwise = make_leafwise_parameters(self._parameters, predictions, subset.n_columns)
        bins = bin_table(
            subset.select(table.numbers),
            subset.select_items(table.schema.n_levels),
            n_threads,
            weight=predictions.data.weight,
            max_bins=self._parameters.max_bins,
            min_category_rows=leafwise.min_category_rows,
        )
        self.booster = LeafwiseBooster(
            bins, subset, predictions, leafwise, subset.select_items(signs), n_threads
        )
        self._schedule = None
        if automatic_rate is not None:
            self._schedule = TreeSchedule.of(model, leafwise, predictions, is_sparse)
        self._model = model
        self._refits_leaves = leafwise.refits_leaves

    def grow_round(self, seed: int, round_number: int) -> float:
        """Add a tree for each output. Returns the mean training loss before the round."""
        if self._schedule is not None:
            self.booster.set_round_parameters(self._schedule.at(round_number))
        loss = self.booster.grow_round(key=(seed << 32) | round_number)
        if self._refits_leaves:
            refit_leaves(self.booster)
        return loss

    def choices(self, n_rounds: int) -> dict[str, object]:
        """The values that an automatic fit of so many rounds gives to the unset parameters."""
        if self._schedule is None:
            return {}
        values = {
            "n_estimators": n_rounds,
            "learning_rate": self._parameters.learning_rate,
            **self._schedule.summary(n_rounds),
            "max_bins": self._parameters.max_bins,
        }
        return {name: value for name, value in values.items() if is_unset(self._model, name)}
