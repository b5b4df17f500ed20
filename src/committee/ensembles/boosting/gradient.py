"""The estimators of gradient boosting on histograms."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.callback import with_callbacks

from committee.core.base import Ensemble
from committee.core.callbacks import Progress, ProgressMixin
from committee.core.monotonic import monotonic_signs
from committee.core.parameters import check_number, draw_seeds
from committee.core.rules.weighted_sum import WeightedSum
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
from committee.engine.binning.bins import bin_table
from committee.engine.binning.columns import ColumnSubset
from committee.engine.grow.leafwise.booster import LeafwiseBooster
from committee.engine.grow.leafwise.losses import Loss, LossFunction
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.boosting.base import BoostedClassifier, BoostedRegressor
from committee.ensembles.boosting.early_stopping import (
    FIT_REQUESTS,
    EarlyStopping,
    ValidationArguments,
    hold_out,
)
from committee.ensembles.boosting.loop import BoostingHistory, BoostingLoop, BoostingValidation
from committee.ensembles.boosting.parameters import (
    check_parameters,
    make_leafwise_parameters,
    make_loss,
)
from committee.ensembles.boosting.rare_class import needs_shift
from committee.learners.trees.decision_tree import DecisionTreeRegressor
from committee.learners.trees.members import TreeMembers
from committee.learners.trees.parameters import (
    check_class_weight,
    check_monotonic_outputs,
)

_PARAMETERS = """learning_rate : float, default=0.1
        Multiplies each tree's values.
    n_estimators : int, default=100
        The number of rounds. With more than two classes, a round grows a tree for each.
    subsample : float, default=1.0
        Each row's chance of being used in a round.
    max_leaf_nodes : int or None, default=31
        The splits with the greatest gain are made first.
    max_depth : int, optional
        The maximum number of splits from a tree's root to a leaf.
    min_samples_split : int or float, default=2
        The minimum number, or fraction, of rows in a node that may be split.
    min_samples_leaf : int or float, optional
        The minimum number, or fraction, of rows in a leaf. By default 20, or a sixth of the rows if
        that is fewer. Under 200 rows, the default also raises a classifier's default L2.
    min_impurity_decrease : float, default=0.0
        The minimum gain, over the total weight, that is worth a split.
    max_features : int, float, "sqrt" or "log2", optional
        How many columns each node draws.
    splitter : {"best", "random"}, default="best"
        Whether a column offers its best threshold, or one drawn at random.
    criterion : {"friedman_mse", "squared_error"}, default="friedman_mse"
        Two names for the same gain: the fall in the squared error of Newton's steps.
    init : "zero", optional
        Start from raw scores of zero, instead of the best constant.
    l2_regularization : float, optional
        Added to the sum of each leaf's hessians. In classification, the default is 300 over the
        number of rows, held between 0.01 and 0.1, and more on a small table or for a heavily
        weighted class. In regression it is 0, except for rare counts or skewed amounts under a log
        link. It follows the unit of the weights.
    max_bins : int or None, default=255
        The maximum number of bins for a column's values. None gives each value its own.
    monotonic_cst : array of -1, 0 and 1, or dict by column name, optional
        The direction in which the prediction, or the second class's probability, may move.
    categorical_features : "from_dtype", positions, names or a mask, default="from_dtype"
        Columns to split as sets of categories, besides those that hold text.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_iter_no_change : int, optional
        Stop once so many rounds lower the validation loss by no more than `tol`, and keep the
        rounds up to the lowest loss.
    validation_fraction : float, default=0.1
        The share of rows held out for that, unless `fit` is given `X_val`.
    tol : float, default=1e-7
        The fall in the validation loss that counts as none. In regression it is a share of that
        loss, or of its fall since the start if that is smaller.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the fitted ones, up to `n_estimators`.
    n_jobs : int, optional
        Threads; all cores by default. It does not change the result.
    random_state : int or RandomState, optional
        Seeds the draws of rows, columns and thresholds, and the validation rows.
    verbose : int, default=0
        1 prints progress about every second; 2, after every round. The training loss that it
        shows is the one before that round."""

_ATTRIBUTES = """estimators_ : sequence of DecisionTreeRegressor
        By round and then by class. Their values include the learning rate.
    n_estimators_ : int
        The rounds kept.
    n_trees_per_iteration_ : int
    train_score_, validation_score_ : array
        The mean loss after each round that was run; lower is better. It is the mean squared error
        for "squared_error", and half the deviance for "poisson" and "gamma".
    feature_importances_ : array of shape (n_features,)"""


class _GradientBoosting(ProgressMixin, Ensemble):
    """What the classifier and the regressor share."""

    __metadata_request__fit = FIT_REQUESTS

    members_: TreeMembers
    rule_: WeightedSum
    # The score that the rounds started from, if early stopping has shifted `rule_.base` from it.
    unshifted_base_: Floats | None
    n_estimators_: int
    n_trees_per_iteration_: int
    train_score_: Floats
    validation_score_: Floats
    seed_: int
    held_rows_out_: bool

    @with_callbacks
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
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
        data = self._start_fit(X, y, sample_weight, groups, scores_text=False)
        past = self._past_rounds()
        given = ValidationArguments(X_val, y_val, sample_weight_val)
        training, validation = hold_out(self, data, past.seed, given)
        training = training.without_weightless_rows()
        holds_rows_out = validation is not None and X_val is None

        loss = make_loss(self, training)
        if past.n_rounds:
            self._check_warm_start(loss, holds_rows_out)
        loss.check_targets(training.target.values.ravel())
        if validation is not None:
            loss.check_targets(validation.target.values.ravel())
        initial_score = self._initial_score(training, loss)
        loop = BoostingLoop(
            self._make_booster(training, loss, initial_score),
            None if validation is None else self._make_validation(validation, loss, initial_score),
            past,
        )

        def fitted() -> dict[str, object] | None:
            return self._fitted_attributes(loop.history(), loss, initial_score, holds_rows_out)

        n_rounds = self.n_estimators - past.n_rounds
        metadata = {"sample_weight": sample_weight, **given._asdict()}
        with Progress(self, n_rounds, X, y, fitted, **metadata) as progress, loop.running():
            for _ in progress:
                progress.note(**loop.run_round())
                if loop.should_stop:
                    break
        self._set_fitted(fitted())
        return self

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits."""
        self._check_fitted()
        trees = self.members_.trees
        gains = trees.split_gains
        shares = gains / (gains.sum() or 1)
        columns = self.schema_.sources[trees.feature]
        return np.bincount(columns, shares, self.schema_.n_columns).astype(float)

    def apply(self, X: TableLike) -> NDArray[np.int32]:
        """Each row's leaf in each tree, with shape (n_samples, n_estimators).

        A classifier's result has a third axis, for the trees of a round.
        """
        table = self._table(X)
        leaves = self.members_.apply(table, self._n_threads())
        if self.task_.is_classification:
            return leaves.reshape(table.n_rows, -1, self.n_trees_per_iteration_)
        return leaves.reshape(table.n_rows, -1)

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        smaller = super()._with_members(positions, training)
        smaller.n_estimators_ = smaller.n_estimators = len(positions) // self.n_trees_per_iteration_
        return smaller

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _continues_fit(self) -> bool:
        """Whether this is a warm start. `_start_fit` has forgotten the rounds of any other fit."""
        return self.__sklearn_is_fitted__()

    def _past_rounds(self) -> BoostingHistory:
        """What a warm start continues from."""
        if not self._continues_fit():
            return BoostingHistory(seed=int(draw_seeds(self.random_state, 1)[0]))
        return BoostingHistory(
            seed=self.seed_,
            n_rounds=self.n_estimators_,
            trees=self.members_.trees,
            train_losses=self.train_score_[: self.n_estimators_],
            validation_losses=self.validation_score_[: self.n_estimators_],
            shift=float(self.rule_.base[0] - self._unshifted_rule().base[0]),
        )

    def _unshifted_rule(self) -> WeightedSum:
        """The fitted rule as the training rows saw it."""
        if self.unshifted_base_ is None:
            return self.rule_
        return replace(self.rule_, base=self.unshifted_base_)

    def _check_warm_start(self, loss: Loss, holds_rows_out: bool) -> None:
        if self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to the "
                f"{self.n_estimators_} rounds already fitted, when warm_start=True."
            )
        if loss.inverse_link != self.rule_.link:
            raise ValueError(
                f"warm_start cannot go on with loss={self.loss!r}, whose scores are on another "
                "scale than the fitted rounds'. Set warm_start=False to start again."
            )
        if holds_rows_out and not self.held_rows_out_:
            raise ValueError(
                "warm_start cannot hold rows out for early stopping, because the fitted rounds "
                "have learned from all of them. Pass X_val and y_val, or set warm_start=False."
            )

    def _initial_score(self, training: Dataset, loss: Loss) -> Floats:
        """The constant raw score of each output, which the very first round starts from."""
        if self._continues_fit():
            return self._unshifted_rule().base
        if self.init == "zero":
            return np.zeros(loss.n_outputs)
        return loss.initial_score(training.target.values.ravel(), training.weight)

    def _raw_predictions(self, data: Dataset, loss: Loss, initial_score: Floats) -> RawPredictions:
        """These rows' raw scores before the new rounds."""
        raw = initial_score
        if self._continues_fit():
            raw = self._unshifted_rule().raw(self.members_, data.table, self._n_threads())
        return RawPredictions(loss, data.target.values.ravel(), data.weight, raw)

    def _make_booster(self, data: Dataset, loss: Loss, initial_score: Floats) -> LeafwiseBooster:
        """Bin the training rows, and hand them to the engine."""
        n_threads = self._n_threads()
        signs = monotonic_signs(self.monotonic_cst, self.schema_)
        check_monotonic_outputs(signs, loss.n_outputs, 1)
        predictions = self._raw_predictions(data, loss, initial_score)
        subset = ColumnSubset.non_empty(data.table.numbers)
        parameters = make_leafwise_parameters(self, predictions, subset.n_columns)
        bins = bin_table(
            subset.select(data.table.numbers),
            subset.select_items(data.table.schema.n_levels),
            n_threads,
            weight=data.weight,
            max_bins=self.max_bins,
            min_category_rows=parameters.min_category_rows,
        )
        return LeafwiseBooster(
            bins, subset, predictions, parameters, subset.select_items(signs), n_threads
        )

    def _make_validation(
        self, data: Dataset, loss: Loss, initial_score: Floats
    ) -> BoostingValidation:
        predictions = self._raw_predictions(data, loss, initial_score)
        if self.n_iter_no_change and np.isnan(predictions.mean_loss()):
            raise ValueError(
                "To stop early, the loss function must return (gradient, hessian, loss)."
            )
        initial_loss = None
        if self.task_.is_regression:
            y = data.target.values.ravel()
            initial_loss = RawPredictions(loss, y, data.weight, initial_score).mean_loss()
        early_stopping = EarlyStopping(self.n_iter_no_change, self.tol, initial_loss)
        shifts_intercept = self.n_iter_no_change is not None and needs_shift(predictions)
        return BoostingValidation(data.table, predictions, early_stopping, shifts_intercept)

    def _fitted_attributes(
        self, history: BoostingHistory, loss: Loss, initial_score: Floats, holds_rows_out: bool
    ) -> dict[str, object] | None:
        """The attributes of the model so far, or None before the first round."""
        trees = history.trees
        if trees is None:
            return None
        rule = WeightedSum(
            weights=np.ones(len(trees)),
            base=initial_score + history.shift,
            link=loss.inverse_link,
            first_columns=np.arange(len(trees), dtype=np.int32) % loss.n_outputs,
            members_per_round=loss.n_outputs,
        )
        return {
            "members_": TreeMembers(trees, DecisionTreeRegressor(), self.schema_),
            "rule_": rule,
            "n_estimators_": history.n_rounds,
            "n_trees_per_iteration_": loss.n_outputs,
            "train_score_": history.train_losses,
            "validation_score_": history.validation_losses,
            "unshifted_base_": initial_score if history.shift else None,
            "seed_": history.seed,
            "held_rows_out_": holds_rows_out,
        }


class GradientBoostingClassifier(BoostedClassifier, _GradientBoosting):
    __doc__ = f"""Gradient boosted trees for classification.

    Parameters
    ----------
    loss : {{"log_loss", "exponential"}} or callable, default="log_loss"
        A callable takes the class codes and the raw scores, which are log odds for two classes and
        have a column for each class otherwise. It returns `(gradient, hessian)` and, for early
        stopping, each row's loss as well.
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
        loss: str | LossFunction = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        splitter: str = "best",
        criterion: str = "friedman_mse",
        init: str | None = None,
        l2_regularization: float | None = None,
        max_bins: int | None = 255,
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-7,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        class_weight: ClassWeight = None,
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
        self.column_kinds = column_kinds
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.class_weight = class_weight

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_class_weight(self)


class GradientBoostingRegressor(BoostedRegressor, _GradientBoosting):
    __doc__ = f"""Gradient boosted trees for regression.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        "squared_error", "absolute_error", "huber", "quantile", "poisson" or "gamma". A callable
        takes the targets and the raw scores, which `predict` returns as they are. It returns
        `(gradient, hessian)` and, for early stopping, each row's loss as well.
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
        loss: str | LossFunction = "squared_error",
        alpha: float = 0.9,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        splitter: str = "best",
        criterion: str = "friedman_mse",
        init: str | None = None,
        l2_regularization: float | None = None,
        max_bins: int | None = 255,
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = 1e-7,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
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
        self.column_kinds = column_kinds
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.tol = tol
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, 0, 1, closed="neither")
