"""Decision stumps, as Weka defines them."""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from committee.core.base import Classifier, Regressor
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import (
    CategoricalFeatures,
    ColumnKinds,
)
from committee.engine.binning.columns import ColumnSubset
from committee.engine.grow.stump.grower import StumpGrower
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.tree.trees import Trees
from committee.learners.trees.base import EngineTree
from committee.learners.trees.learner import GrownTree


class _StumpAdapter:
    """The engine's stump grower as a `Grower`. Stumps are not random, so seeds are ignored."""

    def __init__(self, table: Table, subset: ColumnSubset, n_threads: int) -> None:
        self._n_columns = subset.n_columns
        n_levels = subset.select_items(table.schema.n_levels)
        self._grower = StumpGrower(subset.select(table.numbers), n_levels, n_threads)

    def grow_one(
        self, target: Target, weight: Floats, columns: Indices | None, seed: int, n_threads: int
    ) -> GrownTree:
        tree, predictions = self._grower.grow(
            target.values, target.n_outputs, weight, columns, n_threads
        )
        return GrownTree(tree, predictions)

    def grow_many(
        self, target: Target, weights: Floats, columns: Indices | None, seeds: NDArray[np.int64]
    ) -> Trees:
        stumps = []
        for index, weight in enumerate(weights):
            own_columns = None if columns is None else columns[index]
            stumps.append(self.grow_one(target, weight, own_columns, seed=0, n_threads=1).tree)
        return Trees.of(stumps, self._n_columns)


class _DecisionStump(EngineTree):
    def __init__(
        self,
        *,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.categorical_features = categorical_features
        self.column_kinds = column_kinds

    def _make_grower(self, table: Table, subset: ColumnSubset, n_threads: int) -> _StumpAdapter:
        return _StumpAdapter(table, subset, n_threads)


class DecisionStumpClassifier(Classifier, _DecisionStump):
    """The one split with the lowest entropy, and a third branch for missing values.

    Every threshold is a candidate, and each category against all the others. Where training had no
    missing value in the column, that branch predicts as if there were no split.

    Parameters
    ----------
    categorical_features : "from_dtype", positions, names or a mask, default="from_dtype"
        Columns to treat as categories, besides those that hold text.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    feature_importances_ : array of shape (n_features,)

    Examples
    --------
    >>> X = [[1.0], [2.0], [4.0], [float("nan")]]
    >>> DecisionStumpClassifier().fit(X, ["ash", "ash", "elm", "oak"]).predict(X).tolist()
    ['ash', 'ash', 'elm', 'oak']
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags


class DecisionStumpRegressor(Regressor, _DecisionStump):
    """The one split with the lowest squared error, and a third branch for missing values.

    Parameters
    ----------
    categorical_features : "from_dtype", positions, names or a mask, default="from_dtype"
        Columns to treat as categories, besides those that hold text.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".

    Attributes
    ----------
    feature_importances_ : array of shape (n_features,)

    Examples
    --------
    >>> DecisionStumpRegressor().fit([[1], [2], [4]], [10, 20, 60]).predict([[0], [5]]).tolist()
    [15.0, 60.0]
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags
