"""Random forests and extra trees: bagging over trees that choose among random columns."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from committee.core.base import Classifier, Ensemble
from committee.core.parameters import ParameterError, check_flag
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.types import (
    CategoricalFeatures,
    ClassWeight,
    ColumnKinds,
    MonotonicConstraints,
    RandomStateLike,
    TableLike,
)
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.bagging.base import MAX_BINS, BaggedEnsemble, BaggedRegressor
from committee.ensembles.bagging.draws import Sampling
from committee.ensembles.bagging.quantiles import LeafTargets
from committee.learners.trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor

_TREE_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "monotonic_cst",
    "max_bins",
    "categorical_features",
    "column_kinds",
)

_REFERENCE = """
    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : str, default={criterion!r}
        The measure of a split, as in `{tree}`.
    max_depth, max_leaf_nodes : int, default=None
        The maximum depth of a tree, and its maximum number of leaves.
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The minimum number of rows in a node that is split, and in a leaf: a count or a fraction.
    min_weight_fraction_leaf : float, default=0.0
        The minimum share of the weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None, default={max_features!r}
        The columns that each split chooses from.
    min_impurity_decrease : float, default=0.0
        The minimum gain for which a node is split.
    bootstrap : {bootstrap_type}, default={bootstrap}
        Whether rows are drawn with replacement.{bootstrap_more}
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by {score}, or by a
        `metric(y_true, y_pred)`{metric_more}.
    n_jobs : int, default=None
        The number of threads. None is all cores.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws and the trees.
    verbose : int, default=0
        1 prints progress about every second; 2, after every tree.
    warm_start : bool, default=False
        Keep the fitted trees, and add more up to `n_estimators`.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    max_samples : int or float, default=None
        The rows in each draw: a count, or a fraction (for a bootstrap, of the total
        `sample_weight`). None is as many as there are.
    monotonic_cst : array of shape (n_features,), default=None
        1 or -1 for a column in which the prediction may only rise or only fall; else 0.
    max_bins : int, default=256
        The candidate thresholds for each column in each node. None tries every value.
    categorical_features : "from_dtype", names, positions or mask, default="from_dtype"
        The columns that hold categories.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    {own_parameter}

    Attributes
    ----------
    estimators_ : sequence of `{tree}`
    estimators_samples_ : list of arrays
        The rows that each tree drew.
    feature_importances_ : array of shape (n_features,)
        Each column's share of the decrease in impurity.
    oob_score_ : float
    {own_attributes}
"""
_FOR_CLASSIFIERS = {
    "criterion": "gini",
    "tree": "DecisionTreeClassifier",
    "max_features": "sqrt",
    "bootstrap_type": 'bool or "balanced"',
    "bootstrap_more": """ "balanced" draws equally many of each class: by
        default, as many as the smallest class has.""",
    "score": "accuracy",
    "metric_more": " of positions in `classes_`",
    "own_parameter": """class_weight : dict, "balanced" or "balanced_subsample", default=None
        Multiplies each row's weight. "balanced_subsample" balances within each draw.""",
    "own_attributes": """oob_decision_function_ : array of shape (n_samples, n_classes)
        Out-of-bag probabilities; NaN for a row that every tree drew.
    classes_ : array of shape (n_classes,)""",
}
_FOR_REGRESSORS = {
    "criterion": "squared_error",
    "tree": "DecisionTreeRegressor",
    "max_features": 1.0,
    "bootstrap_type": "bool",
    "bootstrap_more": "",
    "score": "R²",
    "metric_more": "",
    "own_parameter": """keep_targets : bool, default=False
        Remember the training targets in each leaf, for `predict_quantiles`. That takes 12 bytes
        for each row in each tree.""",
    "own_attributes": """oob_prediction_ : array of shape (n_samples,) or (n_samples, n_targets)
        Out-of-bag predictions; NaN for a row that every tree drew.""",
}


class _Forest(BaggedEnsemble):
    _tree_class: ClassVar[type[DecisionTreeClassifier] | type[DecisionTreeRegressor]]
    _splitter: ClassVar[str] = "best"

    def _template(self) -> BaseEstimator:
        """A forest has no `estimator` parameter."""
        return self._default_member()

    def _default_member(self) -> BaseEstimator:
        parameters = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        return self._tree_class(splitter=self._splitter, **parameters)

    def _sampling(self) -> Sampling:
        return Sampling(self.bootstrap, self.max_samples)


class _ForestClassifier(Classifier, _Forest):
    _tree_class = DecisionTreeClassifier

    class_weight: ClassWeight

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.bootstrap == "balanced" and self.class_weight is not None:
            raise ParameterError(
                "bootstrap='balanced' draws every class equally, which would undo class_weight. "
                "Set only one of them."
            )

    def _balances_each_draw(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    def _sampling(self) -> Sampling:
        return super()._sampling()._replace(balanced_subsample=self._balances_each_draw())

    def _table_class_weight(self) -> ClassWeight:
        return None if self._balances_each_draw() else self.class_weight


class _ForestRegressor(BaggedRegressor, _Forest):
    _tree_class = DecisionTreeRegressor

    keep_targets: bool
    leaf_targets_: LeafTargets | None

    def predict_quantiles(self, X: TableLike, quantiles: ArrayLike) -> Floats:
        """Quantiles of the training targets, weighted by how often they share a leaf with a row.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
        quantiles : float or array of shape (n_quantiles,)
            Levels from 0 to 1.

        Returns
        -------
        array
            The shape of `predict(X)`, with a last axis of n_quantiles if `quantiles` is an array.
        """
        self._check_fitted()
        if self.leaf_targets_ is None:
            raise ValueError("Quantiles need the training targets: fit with keep_targets=True.")
        levels = np.asarray(quantiles, np.float64)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
        result = self.leaf_targets_.quantiles(self.apply(X), levels.ravel())
        target_axis = () if self.n_outputs_ == 1 else (self.n_outputs_,)
        return result.reshape(len(result), *target_axis, *levels.shape)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("keep_targets", self.keep_targets)

    def _check_dask_options(self, fit_params: Mapping[str, object]) -> None:
        super()._check_dask_options(fit_params)
        if self.keep_targets:
            raise ParameterError(
                "keep_targets=True would gather a Dask DataFrame's targets in the model. "
                "Set it False."
            )

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        if self.leaf_targets_ is not None:
            smaller.leaf_targets_ = self.leaf_targets_.take_trees(positions)
        return smaller

    def _finish_fit(self, data: Dataset | None) -> None:
        if self.keep_targets and data is not None:
            self.leaf_targets_ = LeafTargets.of(self.apply(data.table), data)
        else:
            self.leaf_targets_ = None


class RandomForestClassifier(_ForestClassifier):
    __doc__ = f"""The mean probabilities of trees that split on the best of some random columns.
    {_REFERENCE.format(bootstrap=True, **_FOR_CLASSIFIERS)}
    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.95
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool | str = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: MonotonicConstraints = None,
        max_bins: int | None = MAX_BINS,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        class_weight: ClassWeight = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.column_kinds = column_kinds
        self.class_weight = class_weight


class RandomForestRegressor(_ForestRegressor):
    __doc__ = f"""The mean of regression trees, each grown on a bootstrap of the rows.
    {_REFERENCE.format(bootstrap=True, **_FOR_REGRESSORS)}
    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(600, noise=1.0, random_state=0)
    >>> model = RandomForestRegressor(min_samples_leaf=5, keep_targets=True, random_state=0)
    >>> low, high = model.fit(X[:400], y[:400]).predict_quantiles(X[400:], [0.05, 0.95]).T
    >>> bool(((low <= y[400:]) & (y[400:] <= high)).mean() > 0.85)
    True
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: MonotonicConstraints = None,
        max_bins: int | None = MAX_BINS,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        keep_targets: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.column_kinds = column_kinds
        self.keep_targets = keep_targets


class ExtraTreesClassifier(_ForestClassifier):
    __doc__ = f"""The mean probabilities of trees that split at the best of some random thresholds.
    {_REFERENCE.format(bootstrap=False, **_FOR_CLASSIFIERS)}
    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> ExtraTreesClassifier(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool | str = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: MonotonicConstraints = None,
        max_bins: int | None = MAX_BINS,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        class_weight: ClassWeight = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.column_kinds = column_kinds
        self.class_weight = class_weight


class ExtraTreesRegressor(_ForestRegressor):
    __doc__ = f"""The mean of regression trees that split at the best of some random thresholds.
    {_REFERENCE.format(bootstrap=False, **_FOR_REGRESSORS)}
    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> X, y = load_linnerud(return_X_y=True)  # three targets
    >>> ExtraTreesRegressor(random_state=0).fit(X, y).predict(X[:1]).round().tolist()
    [[191.0, 36.0, 50.0]]
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: MonotonicConstraints = None,
        max_bins: int | None = MAX_BINS,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        keep_targets: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.column_kinds = column_kinds
        self.keep_targets = keep_targets
