"""Check the parameters of gradient boosting, and translate them for the engine."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Literal, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from committee.core.parameters import check_choice, check_flag, check_number
from committee.data.dataset import Dataset
from committee.data.task import Task
from committee.data.types import MonotonicConstraints
from committee.engine.grow.leafwise.losses import LOSSES, CustomLoss, Loss, LossFunction
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.grow.leafwise.state import LeafwiseParameters
from committee.engine.runtime.arrays import Floats
from committee.ensembles.boosting.custom_loss import CustomRegressionLoss
from committee.ensembles.boosting.rare_class import excess_class_weight
from committee.learners.trees.parameters import resolve_count, resolve_limit, resolve_max_features

Auto: TypeAlias = Literal["auto"]  # The default of a parameter that the user has not set.
_Value = TypeVar("_Value")

FIXED_ROUNDS = 100
FIXED_RATE = 0.1
_FIXED_VALIDATION_FRACTION = 0.1

# In classification, L2 keeps leaves that are already right from growing ever more certain. Small
# tables need that most, and on large ones it only slows learning. So it falls with the rows.
_L2_TIMES_ROWS = 300
_L2_RANGE = (0.01, 0.1)
_L2_PER_EXCESS_CLASS_WEIGHT = 0.5
_MIN_CATEGORY_ROWS = 10

# The defaults resist noise with L2 and the size of leaves, and never with a minimum gain. The first
# split of an interaction gains no more than noise does, and without it no later round differs.
_MAX_DEFAULT_LEAF_ROWS = 20
_MIN_DEFAULT_LEAVES = 6  # A small table has room for so many leaves of the default size.

# A classifier would soon be certain of a small table's noise. So it gets more L2, which fades
# between these numbers of rows.
_SMALL_TABLE_ROWS = (40, 200)
_SMALL_TABLE_L2_PER_DISPERSION = 20.0

# Under a log link, a leaf knows only as much as it has events, however many rows it has. So L2 acts
# as a prior of so many events at the rate predicted so far.
_LOG_LINK_L2_PER_DISPERSION = 100.0
# It sets in between these values of the variance of y over its squared mean. For Poisson counts,
# that is 1 over the mean count.
_NOISY_RELATIVE_VARIANCE = (0.5, 2.0)
# That variance may be signal, so the prior is at most this share of the table's own events.
_MAX_PRIOR_SHARE = 0.75
# Events are known to be rare where most targets are zero. Between these shares of zeros, the prior
# grows by this factor.
_RARE_EVENT_ZERO_SHARE = (0.5, 0.9)
_RARE_EVENT_L2_FACTOR = 3.0

_MAX_MEAN_REPEATS = 100  # Weights that are larger multiples of the smallest are hardly counts.


class GradientBoostingParameters(Protocol):
    """The parameters that the classifier and the regressor share."""

    loss: str | LossFunction
    learning_rate: float | Auto
    n_estimators: int | Auto
    subsample: float | Auto
    max_leaf_nodes: int | Auto | None
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float | None
    min_impurity_decrease: float
    max_features: float | str | None
    splitter: str
    criterion: str
    init: str | None
    l2_regularization: float | None
    max_bins: int | Auto | None
    monotonic_cst: MonotonicConstraints
    validation_fraction: float | Auto
    tol: float
    warm_start: bool


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def is_unset(model: GradientBoostingParameters, name: str) -> bool:
    """Whether the user has left a parameter to the fit. For most, None is a choice: no limit."""
    value = getattr(model, name)
    return value is None if name in ("min_samples_leaf", "l2_regularization") else is_auto(value)


def or_default(value: _Value | Auto, default: _Value) -> _Value:
    """The user's value, or the default in place of "auto"."""
    return default if isinstance(value, str) and value == "auto" else value


@dataclass(frozen=True)
class TreeParameters:
    """The estimator's parameters for its trees, with a value in place of each "auto"."""

    learning_rate: float
    subsample: float
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float | None
    min_impurity_decrease: float
    max_features: float | str | None
    splitter: str
    l2_regularization: float | None
    max_bins: int | None
    min_category_rows: int | None = None  # By default it follows the rows of a leaf.

    @classmethod
    def of(
        cls,
        model: GradientBoostingParameters,
        *,
        subsample: float = 1.0,
        max_leaf_nodes: int = 31,
        max_bins: int = 255,
    ) -> Self:
        """The keywords replace "auto". Their defaults are those for an integer `n_estimators`."""
        return cls(
            learning_rate=or_default(model.learning_rate, FIXED_RATE),
            subsample=or_default(model.subsample, subsample),
            max_leaf_nodes=or_default(model.max_leaf_nodes, max_leaf_nodes),
            max_depth=model.max_depth,
            min_samples_split=model.min_samples_split,
            min_samples_leaf=model.min_samples_leaf,
            min_impurity_decrease=model.min_impurity_decrease,
            max_features=or_default(model.max_features, None),
            splitter=or_default(model.splitter, "best"),
            l2_regularization=model.l2_regularization,
            max_bins=or_default(model.max_bins, max_bins),
        )


def early_stopping_fraction(model: GradientBoostingParameters) -> float:
    """The share of rows that `n_iter_no_change` holds out."""
    return or_default(model.validation_fraction, _FIXED_VALIDATION_FRACTION)


def asks_for_randomness(model: GradientBoostingParameters) -> bool:
    """Whether the user has set a parameter by which rows, columns or thresholds are drawn."""
    given = TreeParameters.of(model)
    is_all = given.max_features is None or (
        isinstance(given.max_features, float) and given.max_features == 1
    )
    return given.subsample < 1 or not is_all or given.splitter == "random"


def check_parameters(model: GradientBoostingParameters) -> None:
    """Check the shared parameters whose valid values do not depend on the data."""
    given = TreeParameters.of(model)
    check_number("n_estimators", or_default(model.n_estimators, FIXED_ROUNDS), 1, integer=True)
    check_number("learning_rate", given.learning_rate, 0)
    check_number("subsample", given.subsample, 0, 1, closed="right")
    check_number("l2_regularization", given.l2_regularization, 0, optional=True)
    check_number("min_impurity_decrease", given.min_impurity_decrease, 0)
    check_number("max_bins", given.max_bins, 2, integer=True, optional=True)
    check_choice("splitter", model.splitter, ("auto", "best", "random"))
    check_choice("criterion", model.criterion, ("friedman_mse", "squared_error"))
    check_choice("init", model.init, (None, "zero"))
    check_flag("warm_start", model.warm_start)


def make_loss(model: GradientBoostingParameters, training: Dataset) -> Loss:
    """The loss that `model.loss` selects for the task of these rows."""
    task = training.task
    if task.is_regression:
        named = suitable = [each for each in LOSSES if each.task == "regression"]
    elif task.n_classes == 1:
        raise ValueError("Gradient boosting needs two classes or more, and y has only one class.")
    else:
        named = [each for each in LOSSES if each.task != "regression"]
        loss_task = "binary" if task.n_classes == 2 else "multiclass"
        suitable = [each for each in named if each.task == loss_task]
    default = suitable[0]
    if callable(model.loss) and task.is_regression:
        return CustomRegressionLoss(model.loss, training.target.values.ravel(), training.weight)
    if callable(model.loss):
        return CustomLoss(model.loss, _instantiate(default, model, task))

    check_choice("loss", model.loss, dict.fromkeys(each.name for each in named))
    for loss_class in suitable:
        if loss_class.name == model.loss:
            return _instantiate(loss_class, model, task)
    wanted = "more than two" if task.n_classes == 2 else "two"
    raise ValueError(
        f"loss={model.loss!r} is only suitable for {wanted} classes, and y has {task.n_classes}. "
        f"Use loss={default.name!r}."
    )


def _instantiate(loss_class: type[Loss], model: GradientBoostingParameters, task: Task) -> Loss:
    """Fill each field of a loss from the estimator's parameter of that name, or from the task."""
    if not is_dataclass(loss_class):
        return loss_class()
    arguments: dict[str, object] = {}
    for field in fields(loss_class):
        value = task.n_classes if field.name == "n_classes" else getattr(model, field.name)
        # A NumPy float32 would lower the precision of what is computed from it.
        arguments[field.name] = float(value) if field.type is float else value
    return loss_class(**arguments)


def make_leafwise_parameters(
    given: TreeParameters, training: RawPredictions, n_features: int
) -> LeafwiseParameters:
    """The parameters of the trees. Fractions of rows become counts, and None becomes a number."""
    loss = training.loss
    n_rows = len(training.data.y)
    min_leaf_rows = _min_leaf_rows(given, n_rows)
    min_split_rows = resolve_count("min_samples_split", given.min_samples_split, n_rows, 2)
    unit_weight = _unit_weight(training.data.weight)
    min_category_rows = min(max(min_leaf_rows // 2, 1), _MIN_CATEGORY_ROWS)
    return LeafwiseParameters(
        learning_rate=float(given.learning_rate),
        max_leaves=resolve_limit("max_leaf_nodes", given.max_leaf_nodes, 2),
        max_depth=resolve_limit("max_depth", given.max_depth, 1),
        min_split_rows=max(min_split_rows, 2 * min_leaf_rows),
        min_leaf_rows=min_leaf_rows,
        min_leaf_hessian=loss.min_leaf_hessian * unit_weight,
        min_gain=float(given.min_impurity_decrease * training.total_weight),
        l2=_l2(given, training, unit_weight),
        l2_per_dispersion=_l2_per_dispersion(given, training, unit_weight),
        unit_weight=unit_weight,
        max_delta_step=loss.max_delta_step,
        subsample=float(given.subsample),
        max_features=resolve_max_features(given.max_features, n_features),
        random_thresholds=given.splitter == "random",
        min_category_rows=given.min_category_rows or min_category_rows,
        refits_leaves=loss.refits_leaves,
    )


def _min_leaf_rows(given: TreeParameters, n_rows: int) -> int:
    """The user's `min_samples_leaf` as a count, or the default for a table of this size."""
    if given.min_samples_leaf is None:
        return int(np.clip(n_rows // _MIN_DEFAULT_LEAVES, 1, _MAX_DEFAULT_LEAF_ROWS))
    return min(resolve_count("min_samples_leaf", given.min_samples_leaf, n_rows, 1), n_rows)


def _l2(given: TreeParameters, training: RawPredictions, unit_weight: float) -> float:
    """The user's `l2_regularization`, or the part of the default that is the same in each round."""
    if given.l2_regularization is not None:
        return float(given.l2_regularization)
    if training.loss.task == "regression":
        return 0.0
    n_units = training.total_weight / unit_weight
    l2 = float(np.clip(_L2_TIMES_ROWS / n_units, *_L2_RANGE))
    return unit_weight * l2 + _L2_PER_EXCESS_CLASS_WEIGHT * excess_class_weight(training)


def _l2_per_dispersion(
    given: TreeParameters, training: RawPredictions, unit_weight: float
) -> float:
    """The part of the default L2 that each tree multiplies by its own dispersion."""
    if given.l2_regularization is not None:
        return 0.0
    if training.loss.task == "regression":
        return _prior_events(training, unit_weight) if training.loss.has_log_scale else 0.0
    if given.min_samples_leaf is not None:
        return 0.0
    n_rows = len(training.data.y)
    return float(np.interp(n_rows, _SMALL_TABLE_ROWS, (_SMALL_TABLE_L2_PER_DISPERSION, 0.0)))


def _prior_events(training: RawPredictions, unit_weight: float) -> float:
    """How many events the default L2 stands for under a log link. Steady targets need none."""
    y, weight = training.data.y, training.data.weight
    mean = np.average(y, weights=weight)
    relative_variance = np.average((y / mean - 1) ** 2, weights=weight) if mean else 0.0
    if relative_variance == 0:
        return 0.0
    n_events = training.total_weight / unit_weight / relative_variance
    prior = min(_LOG_LINK_L2_PER_DISPERSION, _MAX_PRIOR_SHARE * n_events)
    prior *= np.interp(relative_variance, _NOISY_RELATIVE_VARIANCE, (0.0, 1.0))
    zero_share = np.average(y == 0, weights=weight)
    prior *= np.interp(zero_share, _RARE_EVENT_ZERO_SHARE, (1.0, _RARE_EVENT_L2_FACTOR))
    return float(prior)


def _unit_weight(weight: Floats | None) -> float:
    """The weight that counts as one row, so that the defaults do not depend on the weights' unit.

    Whole multiples of the smallest weight stand for repeated rows. Otherwise it is the mean.
    """
    if weight is None:
        return 1.0
    smallest = float(weight.min())
    mean = float(weight.mean())
    if mean > _MAX_MEAN_REPEATS * smallest:
        return mean
    repeats = weight / smallest
    return smallest if np.allclose(repeats, repeats.round()) else mean
