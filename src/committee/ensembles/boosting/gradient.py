"""The estimators of gradient boosting on histograms."""

from committee.core.parameters import check_number
from committee.data.types import (
    CategoricalFeatures,
    ClassWeight,
    ColumnKinds,
    MonotonicConstraints,
    RandomStateLike,
)
from committee.engine.grow.leafwise.losses import LossFunction
from committee.ensembles.boosting.base import BoostedClassifier, BoostedRegressor
from committee.ensembles.boosting.gradient_base import BaseGradientBoosting
from committee.ensembles.boosting.parameters import Auto
from committee.learners.trees.parameters import (
    check_class_weight,
)

_PARAMETERS = """learning_rate : float or "auto", default="auto"
        Multiplies each tree's values. Its fixed default is 0.1.
    n_estimators : int or "auto", default="auto"
        The number of rounds. With more than two classes, a round grows a tree for each. "auto"
        chooses it on held-out rows, with every parameter that is left at "auto", and then learns
        from all rows. With an integer, those parameters take their fixed defaults.
    subsample : float or "auto", default="auto"
        Each row's chance of being used in a round. Its fixed default is 1.0.
    max_leaf_nodes : int, None or "auto", default="auto"
        The splits with the greatest gain are made first. None sets no limit. An automatic fit
        begins with 4 leaves, and allows more as it goes on. The fixed default is 31.
    max_depth : int, optional
        The maximum number of splits from a tree's root to a leaf.
    min_samples_split : int or float, default=2
        The minimum number, or fraction, of rows in a node that may be split.
    min_samples_leaf : int or float, optional
        The minimum number, or fraction, of rows in a leaf. An automatic fit allows 2 where its own
        L2 shrinks the leaves. The fixed default is 20, or a sixth of the rows if that is fewer, and
        under 200 rows it also raises a classifier's default L2.
    min_impurity_decrease : float, default=0.0
        The minimum gain, over the total weight, that is worth a split.
    max_features : int, float, "sqrt", "log2", None or "auto", default="auto"
        How many columns each node draws. None means all, and is the fixed default.
    splitter : {"auto", "best", "random"}, default="auto"
        Whether a column offers its best threshold, or one drawn at random. In an automatic fit the
        two take turns. The fixed default is "best".
    criterion : {"friedman_mse", "squared_error"}, default="friedman_mse"
        Two names for the same gain: the fall in the squared error of Newton's steps.
    init : "zero", optional
        Start from raw scores of zero, instead of the best constant.
    l2_regularization : float, optional
        Added to the sum of each leaf's hessians. In classification, the fixed default is 300 over
        the number of rows, held between 0.01 and 0.1, and more on a small table or for a heavily
        weighted class. In regression it is 0, except for rare counts or skewed amounts under a log
        link. An automatic fit adds more, which falls as the trees grow. Both follow the unit of the
        weights.
    max_bins : int, None or "auto", default="auto"
        The maximum number of bins for a column's values. None gives each value its own. The fixed
        default is 255.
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
    validation_fraction : float or "auto", default="auto"
        The share of rows held out for that, or for the search of `n_estimators="auto"`, unless
        `fit` is given `X_val`. "auto" is 0.1 for the first, and up to four folds for the second.
    tol : float, default=1e-7
        The fall in the validation loss that counts as none. In regression it is a share of that
        loss, or of its fall since the start if that is smaller.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the fitted ones, up to `n_estimators`. With it, "auto" stands
        for 100 rounds at the fixed defaults.
    n_jobs : int, optional
        Threads; all cores by default. It does not change the result.
    random_state : int or RandomState, optional
        Seeds the draws of rows, columns and thresholds, and the validation rows. With None, an
        automatic fit is repeatable, unless you set `subsample`, `max_features` or `splitter` to
        something random.
    verbose : int, default=0
        1 prints progress about every second; 2, after every round. The training loss that it
        shows is the one before that round. Both print what an automatic fit has chosen."""

_ATTRIBUTES = """estimators_ : sequence of DecisionTreeRegressor
        By round and then by class. Their values include the learning rate.
    n_estimators_ : int
        The rounds kept.
    chosen_params_ : dict
        What an automatic fit chose, by parameter. A pair is a range from the first round to the
        last, or two values that take turns. It is empty after a fit at the fixed defaults.
    n_trees_per_iteration_ : int
    train_score_, validation_score_ : array
        The mean loss after each round that was run; lower is better. It is the mean squared error
        for "squared_error", and half the deviance for "poisson" and "gamma".
    feature_importances_ : array of shape (n_features,)"""


class GradientBoostingClassifier(BoostedClassifier, BaseGradientBoosting):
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
        learning_rate: float | Auto = "auto",
        n_estimators: int | Auto = "auto",
        subsample: float | Auto = "auto",
        max_leaf_nodes: int | Auto | None = "auto",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "auto",
        splitter: str = "auto",
        criterion: str = "friedman_mse",
        init: str | None = None,
        l2_regularization: float | None = None,
        max_bins: int | Auto | None = "auto",
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        n_iter_no_change: int | None = None,
        validation_fraction: float | Auto = "auto",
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


class GradientBoostingRegressor(BoostedRegressor, BaseGradientBoosting):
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
    >>> import numpy as np
    >>> X = np.linspace(0, 1, 200)[:, None]
    >>> GradientBoostingRegressor().fit(X, 10 * (X[:, 0] > 0.5)).predict([[0.2], [0.8]]).round(1)
    array([ 0., 10.])
    """

    def __init__(
        self,
        *,
        loss: str | LossFunction = "squared_error",
        alpha: float = 0.9,
        learning_rate: float | Auto = "auto",
        n_estimators: int | Auto = "auto",
        subsample: float | Auto = "auto",
        max_leaf_nodes: int | Auto | None = "auto",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float | None = None,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "auto",
        splitter: str = "auto",
        criterion: str = "friedman_mse",
        init: str | None = None,
        l2_regularization: float | None = None,
        max_bins: int | Auto | None = "auto",
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        n_iter_no_change: int | None = None,
        validation_fraction: float | Auto = "auto",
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
