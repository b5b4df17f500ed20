"""Gradient boosting on histograms."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.callback import with_callbacks

from committee.core.base import Ensemble
from committee.core.callbacks import Progress, ProgressMixin
from committee.core.parameters import check_choice, check_flag, check_number, draw_seeds
from committee.core.rules.weighted_sum import WeightedSum
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.engine.grow.leafwise.records import LeafwiseParameters
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.tree.trees import FLAG_BITS
from committee.ensembles.boosting.base import BoostedClassifier, BoostedRegressor
from committee.ensembles.boosting.early_stopping import FIT_REQUESTS, EarlyStopping, hold_out
from committee.ensembles.boosting.loop import BoostingLoop, Growth, History
from committee.ensembles.boosting.losses import Loss, RawPredictions
from committee.learners.trees.decision_tree import DecisionTreeRegressor
from committee.learners.trees.members import TreeMembers
from committee.learners.trees.parameters import (
    check_class_weight,
    check_monotone_outputs,
    columns_to_try,
    count_of,
    limit_of,
    monotone_signs,
)

# Newton's step for a rare class, or a count far from its estimate, can be as large as 1 / p and
# overshoot beyond repair. Steps on a log scale are held to this, before the learning rate.
_MAX_LOG_STEP = 5.0
_MIN_LEAF_HESSIAN = 1e-3
# L2 keeps leaves that are already right from growing ever more certain. Few rows need that most;
# with many, it only slows the descent.
_L2_TIMES_ROWS, _L2_RANGE = 300, (0.01, 0.1)
_MIN_LEVEL_ROWS = 10

_PARAMETERS = """learning_rate : float, default=0.1
        Multiplies each tree's values.
    n_estimators : int, default=100
        The number of rounds. With more than two classes, a round grows a tree for each.
    subsample : float, default=1.0
        Each row's chance of being used in a round.
    max_leaf_nodes : int or None, default=31
        The splits with the greatest gain are made first.
    max_depth : int, optional
        The most splits from a tree's root to a leaf.
    min_samples_split : int or float, default=2
        The fewest rows, or share of all rows, in a node that may be split.
    min_samples_leaf : int or float, default=20
        The fewest rows, or share of all rows, in a leaf.
    min_impurity_decrease : float, default=0.0
        The least gain, over the total weight, that is worth a split.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns each node draws.
    splitter : {"best", "random"}, default="best"
        Whether a column offers its best cut, or one drawn at random.
    criterion : {"friedman_mse", "squared_error"}, default="friedman_mse"
        Two names for the same gain: the fall in the squared error of Newton's steps.
    init : "zero", optional
        Start from raw scores of zero, instead of the best constant.
    l2_regularization : float, optional
        Added to the sum of each leaf's hessians. By default 0 in regression, and in
        classification 300 over the number of rows, held between 0.01 and 0.1. Weights count as
        repeated rows; if their mean is below 1, the default shrinks with it.
    max_bins : int or None, default=255
        The most bins for a column's values. None gives each value its own.
    monotonic_cst : array of -1, 0 and 1, or dict by column name, optional
        The direction in which the prediction, or the second class's probability, may move.
    categorical_features : "from_dtype", positions, names or a mask, default="from_dtype"
        Columns to split as sets of categories, besides those that hold text.
    n_iter_no_change : int, optional
        Stop once so many rounds lower the validation loss by no more than `tol`, and keep the
        rounds up to the lowest loss.
    validation_fraction : float, default=0.1
        The share of rows held out for that, unless `fit` is given `X_val`.
    tol : float, default=1e-7
        The fall in the validation loss that counts as none.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the fitted ones, up to `n_estimators`.
    n_jobs : int, optional
        Threads; all cores by default. It does not change the result.
    random_state : int or RandomState, optional
        Seeds the draws of rows, columns and cuts, and the validation rows.
    verbose : int, default=0
        1 prints progress about every second; 2, after every round."""

_ATTRIBUTES = """estimators_ : sequence of DecisionTreeRegressor
        By round and then by class. Their values include the learning rate.
    n_estimators_ : int
        The rounds kept.
    n_trees_per_iteration_ : int
    train_score_, validation_score_ : array
        The mean loss after each round that was run; lower is better.
    feature_importances_ : array of shape (n_features,)"""


class _GradientBoosting(ProgressMixin, Ensemble):
    __metadata_request__fit = FIT_REQUESTS

    members_: TreeMembers
    rule_: WeightedSum

    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Run the rounds.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            It may hold missing values, categories and text.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            Rows with the same label stay on one side of the held-out split.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, optional
            Rows to validate on, instead of held-out ones.
        """
        self._check_parameters()
        rows = self._start_fit(X, y, sample_weight, groups)
        past = self._past()
        given = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        rows, held = hold_out(self, rows, past.seed, **given)
        holds_out = held is not None and X_val is None
        self._check_warm_start(past, holds_out)
        descent, base = self._descent(rows, held, past)

        def fitted() -> dict[str, Any] | None:
            return self._attributes(descent.history(), descent.loss, base, holds_out)

        n_rounds = self.n_estimators - past.n_rounds
        progress = Progress(self, n_rounds, X, y, fitted, sample_weight=sample_weight, **given)
        with progress, descent.running():
            for _ in progress:
                progress.note(**descent.advance())
                if descent.is_stale:
                    break
        self._set_fitted(fitted())
        return self

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits."""
        self._check_fitted()
        trees = self.members_.trees
        gains = trees.gain_shares * np.repeat(trees.gains, np.diff(trees.starts[:, 0]))
        shares = gains / (gains.sum() or 1)
        return np.bincount(trees.splits["test"] >> FLAG_BITS, shares, trees.n_columns).astype(float)

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Each row's leaf in each tree: rows by rounds, and for a classifier by trees a round."""
        table = self._table(X)
        leaves = self.members_.apply(table, self._n_threads())
        per_round = (-1, self.n_trees_per_iteration_) if self.task_.is_classification else (-1,)
        return leaves.reshape(table.n_rows, *per_round)

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller.n_estimators_ = smaller.n_estimators = len(positions) // self.n_trees_per_iteration_
        return smaller

    def _past(self) -> History:
        """What a warm start continues from."""
        if not self.__sklearn_is_fitted__():
            return History(int(draw_seeds(self.random_state, 1)[0]))
        scores = (
            self.train_score_[: self.n_estimators_],
            self.validation_score_[: self.n_estimators_],
        )
        return History(self.seed_, self.n_estimators_, self.members_.trees, *scores)

    def _check_warm_start(self, past: History, holds_out: bool) -> None:
        if not past.n_rounds:
            return
        if self.n_estimators < past.n_rounds:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to the {past.n_rounds} "
                "rounds already fitted, when warm_start=True."
            )
        if self._loss().link != self.rule_.link:
            raise ValueError(
                f"warm_start cannot go on with loss={self.loss!r}, whose scores are on another "
                "scale than the fitted rounds'. Set warm_start=False to start again."
            )
        if holds_out and not self.held_rows_out_:
            raise ValueError(
                "warm_start cannot hold rows out for early stopping, because the fitted rounds "
                "have learned from all of them. Pass X_val and y_val, or set warm_start=False."
            )

    def _descent(
        self, rows: Dataset, held: Dataset | None, past: History
    ) -> tuple[BoostingLoop, Floats]:
        """The rounds to come, and the constant scores that the first round started from."""
        loss, n_threads = self._loss(), self._n_threads()
        monotone = monotone_signs(self.monotonic_cst, self.schema_)
        check_monotone_outputs(monotone, loss.n_outputs, 1)
        rows = rows.without_weightless_rows()
        for some in filter(None, (rows, held)):
            loss.check_targets(some)
        base = self.rule_.base if past.n_rounds else self._base(rows, loss)

        def scored(some: Dataset) -> RawPredictions:
            if past.n_rounds:
                return RawPredictions(
                    some, loss, self.rule_.raw(self.members_, some.table, n_threads)
                )
            return RawPredictions(some, loss, base[None])

        training, validation = scored(rows), scored(held) if held else None
        if validation and self.n_iter_no_change and np.isnan(validation.mean_loss()):
            raise ValueError(
                "To stop early, the loss function must return (gradient, hessian, loss)."
            )
        patience = EarlyStopping(self.n_iter_no_change, self.tol)
        growth = Growth(self._rules(training), self.max_bins, monotone, n_threads)
        return BoostingLoop(training, validation, growth, patience, past), base

    def _base(self, rows: Dataset, loss: Loss) -> Floats:
        return loss.baseline(rows) if self.init is None else np.zeros(loss.n_outputs)

    def _attributes(
        self, history: History, loss: Loss, base: Floats, holds_out: bool
    ) -> dict[str, Any] | None:
        if (trees := history.trees) is None:
            return None
        per_round = loss.n_outputs
        columns = np.arange(len(trees), dtype=np.int32) % per_round
        return {
            "members_": TreeMembers(trees, DecisionTreeRegressor(), self.schema_),
            "rule_": WeightedSum(np.ones(len(trees)), base, loss.link, False, columns, per_round),
            "n_estimators_": history.n_rounds,
            "n_trees_per_iteration_": per_round,
            "train_score_": history.train_losses,
            "validation_score_": history.validation_losses,
            "seed_": history.seed,
            "held_rows_out_": holds_out,
        }

    def _check_parameters(self) -> None:
        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_number("learning_rate", self.learning_rate, 0)
        check_number("subsample", self.subsample, 0, 1, closed="right")
        check_number("l2_regularization", self.l2_regularization, 0, optional=True)
        check_number("min_impurity_decrease", self.min_impurity_decrease, 0)
        check_number("max_bins", self.max_bins, 2, integer=True, optional=True)
        check_choice("splitter", self.splitter, ("best", "random"))
        check_choice("criterion", self.criterion, ("friedman_mse", "squared_error"))
        check_choice("init", self.init, (None, "zero"))
        check_flag("warm_start", self.warm_start)
        check_class_weight(self)

    def _loss(self) -> Loss:
        n_classes, alpha = self.task_.n_classes, getattr(self, "alpha", 0.5)
        check_number("alpha", alpha, 0, 1, closed="neither")
        if n_classes == 1:
            raise ValueError(
                "Gradient boosting needs two classes or more, and y has only one class."
            )
        return Loss.of(self.loss, n_classes, float(alpha))

    def _rules(self, training: RawPredictions) -> LeafwiseParameters:
        n_rows, loss = training.rows.table.n_rows, training.loss
        min_leaf_rows = min(count_of("min_samples_leaf", self.min_samples_leaf, n_rows, 1), n_rows)
        unit = min(1.0, training.total_weight / n_rows)
        l2 = unit * float(np.clip(_L2_TIMES_ROWS * unit / training.total_weight, *_L2_RANGE))
        default_l2 = l2 if loss.n_classes else 0.0
        min_split_rows = count_of("min_samples_split", self.min_samples_split, n_rows, 2)
        return LeafwiseParameters(
            learning_rate=float(self.learning_rate),
            max_leaves=limit_of("max_leaf_nodes", self.max_leaf_nodes, 2),
            max_depth=limit_of("max_depth", self.max_depth, 1),
            min_split_rows=max(min_split_rows, 2 * min_leaf_rows),
            min_leaf_rows=min_leaf_rows,
            min_leaf_hessian=_MIN_LEAF_HESSIAN * unit if loss.n_classes or loss.function else 0.0,
            min_gain=float(self.min_impurity_decrease * training.total_weight),
            l2=float(default_l2 if self.l2_regularization is None else self.l2_regularization),
            max_step=np.inf if loss.link == "identity" else _MAX_LOG_STEP,
            subsample=float(self.subsample),
            n_tried=columns_to_try(self.max_features, self.schema_.n_columns),
            random_cuts=self.splitter == "random",
            min_level_rows=min(max(min_leaf_rows // 2, 1), _MIN_LEVEL_ROWS),
            deferred=loss.refits_leaves,
        )


class GradientBoostingClassifier(BoostedClassifier, _GradientBoosting):
    __doc__ = f"""Gradient boosted trees for classification.

    Parameters
    ----------
    loss : {{"log_loss", "exponential"}} or callable, default="log_loss"
        A callable takes the class codes and the raw scores, which are log odds for two classes and
        have a column a class otherwise. It returns `(gradient, hessian)` and, for early stopping,
        each row's loss as well.
    {_PARAMETERS}
    class_weight : dict or "balanced", optional
        Multiplies each row's weight. "balanced" gives every class the same total.

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> GradientBoostingClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        *,
        loss: Any = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 20,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        splitter: str = "best",
        criterion: str = "friedman_mse",
        init: str | None = None,
        l2_regularization: float | None = None,
        max_bins: int | None = 255,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-7,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        class_weight: Any = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_features = max_features
        self.splitter = splitter
        self.criterion = criterion
        self.init = init
        self.l2_regularization = l2_regularization
        self.max_bins = max_bins
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight


class GradientBoostingRegressor(BoostedRegressor, _GradientBoosting):
    __doc__ = f"""Gradient boosted trees for regression.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile", "poisson" or "gamma". A callable
        takes the targets and the predictions. It returns `(gradient, hessian)` and, for early
        stopping, each row's loss as well.
    alpha : float, default=0.9
        The quantile to predict; for "huber", the share of errors that are squared.
    {_PARAMETERS}

    Attributes
    ----------
    {_ATTRIBUTES}

    Examples
    --------
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> GradientBoostingRegressor().fit(X, 10 * (X[:, 0] > 0.5)).predict([[0.2], [0.8]]).round(1)
    array([ 0., 10.])
    """

    def __init__(
        self,
        *,
        loss: Any = "squared_error",
        alpha: float = 0.9,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 20,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        splitter: str = "best",
        criterion: str = "friedman_mse",
        init: str | None = None,
        l2_regularization: float | None = None,
        max_bins: int | None = 255,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-7,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_impurity_decrease = min_impurity_decrease
        self.max_features = max_features
        self.splitter = splitter
        self.criterion = criterion
        self.init = init
        self.l2_regularization = l2_regularization
        self.max_bins = max_bins
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
