"""Decision trees."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Bunch, Tags

from committee.core.base import Classifier, Regressor
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import (
    CategoricalFeatures,
    ClassWeight,
    ColumnKinds,
    MonotonicConstraints,
    RandomStateLike,
    TableLike,
)
from committee.engine.binning.columns import ColumnSubset
from committee.engine.runtime.arrays import Floats
from committee.engine.tree.pruning import price_path
from committee.learners.trees.base import EngineTree
from committee.learners.trees.grower import LOGARITHMIC, TreeGrower, gain_unit

_PARAMETERS = """splitter : {"best", "random"}, default="best"
        Whether a column offers its best threshold, or one drawn at random.
    max_depth : int, optional
        The maximum number of splits from the root to a leaf.
    min_samples_split : int or float, default=2
        The minimum number, or fraction, of rows in a node that may be split.
    min_samples_leaf : int or float, default=1
        The minimum number, or fraction, of rows in a leaf.
    min_weight_fraction_leaf : float, default=0.0
        The minimum fraction of the total weight in a leaf.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns a node draws. It draws more if none of them can be split.
    random_state : int or RandomState, optional
        Draws the columns, which also breaks ties between them.
    max_leaf_nodes : int, optional
        If given, the splits with the greatest gain are made first.
    min_impurity_decrease : float, default=0.0
        A split must lower the impurity, times the node's share of the weight, by at least this.
    ccp_alpha : float, default=0.0
        The cost of each leaf in minimal cost-complexity pruning.
    monotonic_cst : array of -1, 0 and 1, or dict by column name, optional
        The direction in which the prediction, or the second class's probability, may move.
    max_bins : int, optional
        The maximum number of thresholds that a node tries in a column. They are spread over the
        node's own values, so they grow finer with depth. None tries every value.
    categorical_features : "from_dtype", positions, names or a mask, default="from_dtype"
        Columns to split as sets of categories, besides those that hold text.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id"."""


class BaseDecisionTree(EngineTree):
    _criteria: ClassVar[tuple[str, ...]]
    criterion: str
    splitter: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: MonotonicConstraints
    max_bins: int | None

    def _make_grower(self, table: Table, subset: ColumnSubset, n_threads: int) -> TreeGrower:
        return TreeGrower(self, table, subset, n_threads)

    def cost_complexity_pruning_path(
        self, X: TableLike, y: ArrayLike | Target, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """The values of `ccp_alpha` at which the tree shrinks, and its leaves' impurity at each.

        Returns
        -------
        Bunch
            With the arrays `ccp_alphas` and `impurities`.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0)
        data = unpruned._start_fit(X, y, sample_weight)
        target = data.target
        tree = unpruned.fit(data.table, target, sample_weight).members_.trees[0]
        unit = tree.weight * gain_unit(self.criterion, target)
        # The path starts with the whole tree, which has given up no gain.
        alphas, lost_gains = (np.append(0.0, steps) for steps in price_path(tree))
        root = tree.weight * _root_impurity(target, data.weight, self.criterion in LOGARITHMIC)
        impurities = np.maximum(root - lost_gains.sum() + lost_gains.cumsum(), 0) / unit
        return Bunch(ccp_alphas=alphas / unit, impurities=impurities)


def _root_impurity(target: Target, weight: Floats | None, logarithmic: bool) -> float:
    """The impurity of all rows together, in the engine's units."""
    if target.task.is_classification:
        shares = np.bincount(target.values, weight)
        shares = shares[shares > 0] / shares.sum()
        return float(-shares @ np.log(shares) if logarithmic else 1 - shares @ shares)
    y = target.values
    mean = np.average(y, axis=0, weights=weight)
    losses = y * np.log(np.where(y > 0, y / mean, 1)) if logarithmic else (y - mean) ** 2
    return float(np.average(losses, axis=0, weights=weight).sum())


class DecisionTreeClassifier(Classifier, BaseDecisionTree):
    __doc__ = f"""A classification tree that takes missing values and categories as they are.

    Parameters
    ----------
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
        The impurity that a split lowers. The last two are the same.
    {_PARAMETERS}
    class_weight : dict or "balanced", optional
        Multiplies each row's weight. "balanced" gives every class the same total.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    feature_importances_ : array of shape (n_features,)

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame(dict(soil=["clay", "sand", "loam", "sand", "clay"]))
    >>> y = ["oak", "pine", "oak", "pine", "oak"]
    >>> print(DecisionTreeClassifier(random_state=0).fit(X, y).to_text())
    soil in {{'sand'}}: 'pine' (100%)
    soil not in {{'sand'}}: 'oak' (100%)
    """

    _criteria = ("gini", "entropy", "log_loss")

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomStateLike = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: MonotonicConstraints = None,
        max_bins: int | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.column_kinds = column_kinds


class DecisionTreeRegressor(Regressor, BaseDecisionTree):
    __doc__ = f"""A regression tree for one or more targets, with missing values and categories.

    Parameters
    ----------
    criterion : {{"squared_error", "friedman_mse", "poisson"}}, default="squared_error"
        The first two choose the same splits.
    {_PARAMETERS}

    Attributes
    ----------
    feature_importances_ : array of shape (n_features,)

    Examples
    --------
    >>> print(DecisionTreeRegressor().fit([[1], [2], [4]], [10, 10, 30]).to_text())
    x0 <= 3 or missing: 10
    x0 > 3: 30
    """

    _criteria = ("squared_error", "friedman_mse", "poisson")

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomStateLike = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: MonotonicConstraints = None,
        max_bins: int | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.column_kinds = column_kinds

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
