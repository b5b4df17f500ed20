"""Check the parameters of gradient boosting, and translate them for the engine."""

from dataclasses import fields, is_dataclass
from typing import Protocol

import numpy as np

from committee.core.parameters import check_choice, check_flag, check_number
from committee.data.dataset import Dataset
from committee.data.task import Task
from committee.engine.grow.leafwise.losses import LOSSES, CustomLoss, Loss, LossFunction
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.grow.leafwise.state import LeafwiseParameters
from committee.engine.runtime.arrays import Floats
from committee.ensembles.boosting.custom_loss import CustomRegressionLoss
from committee.ensembles.boosting.rare_class import excess_class_weight
from committee.learners.trees.parameters import resolve_count, resolve_limit, resolve_max_features

# In classification, L2 keeps leaves that are already right from growing ever more certain. Small
# tables need that most, and on large ones it only slows learning. So it falls with the rows.
_L2_TIMES_ROWS = 300
_L2_RANGE = (0.01, 0.1)
_L2_PER_EXCESS_CLASS_WEIGHT = 0.5
_MIN_CATEGORY_ROWS = 10

# Under a log link, a leaf knows only as much as it has events, however many rows it has. So L2 acts
# as a prior of so many events at the rate predicted so far, and a split must gain more than noise.
_LOG_LINK_L2_PER_DISPERSION = 30.0
_LOG_LINK_MIN_GAIN_PER_DISPERSION = 4.0
# Both set in between these values of the variance of y over its squared mean. For Poisson counts,
# that is 1 over the mean count.
_NOISY_RELATIVE_VARIANCE = (0.5, 2.0)

# The default leaf grows from the first size to the second between these numbers of rows.
_DEFAULT_MIN_LEAF_ROWS = (1, 20)
_LEAF_GROWTH_ROWS = (30, 120)
# The trees would soon fit a small table's noise. So its splits must gain about as much as the best
# split of noise does, and a classifier gets more L2. Both fade between these numbers of rows.
_SMALL_TABLE_ROWS = (40, 200)
_SMALL_TABLE_MIN_GAIN_PER_DISPERSION = 5.0
_SMALL_TABLE_L2 = 1.5
# A perfect split gains one dispersion for each row, less what L2 takes. These limits let it pass
# where there is only a handful of rows.
_MAX_SMALL_TABLE_L2_PER_ROW = 1 / 16
_MAX_DEMANDED_GAIN_PER_ROW = 1 / 3
_RANDOM_THRESHOLD_GAIN_SHARE = 0.5  # One threshold finds less in noise than the best of many.

_MAX_MEAN_REPEATS = 100  # Weights that are larger multiples of the smallest are hardly counts.


class GradientBoostingParameters(Protocol):
    """The parameters of the estimators that this module reads."""

    loss: str | LossFunction
    learning_rate: float
    n_estimators: int
    subsample: float
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float | None
    min_impurity_decrease: float | None
    max_features: float | str | None
    splitter: str
    criterion: str
    init: str | None
    l2_regularization: float | None
    max_bins: int | None
    warm_start: bool


def check_parameters(model: GradientBoostingParameters) -> None:
    """Check the shared parameters whose valid values do not depend on the data."""
    check_number("n_estimators", model.n_estimators, 1, integer=True)
    check_number("learning_rate", model.learning_rate, 0)
    check_number("subsample", model.subsample, 0, 1, closed="right")
    check_number("l2_regularization", model.l2_regularization, 0, optional=True)
    check_number("min_impurity_decrease", model.min_impurity_decrease, 0, optional=True)
    check_number("max_bins", model.max_bins, 2, integer=True, optional=True)
    check_choice("splitter", model.splitter, ("best", "random"))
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
    model: GradientBoostingParameters, training: RawPredictions, n_features: int
) -> LeafwiseParameters:
    """The parameters of the trees. Fractions of rows become counts, and None becomes a number."""
    loss = training.loss
    n_rows = len(training.data.y)
    min_leaf_rows = _min_leaf_rows(model, n_rows)
    min_split_rows = resolve_count("min_samples_split", model.min_samples_split, n_rows, 2)
    unit_weight = _unit_weight(training.data.weight)
    return LeafwiseParameters(
        learning_rate=float(model.learning_rate),
        max_leaves=resolve_limit("max_leaf_nodes", model.max_leaf_nodes, 2),
        max_depth=resolve_limit("max_depth", model.max_depth, 1),
        min_split_rows=max(min_split_rows, 2 * min_leaf_rows),
        min_leaf_rows=min_leaf_rows,
        min_leaf_hessian=loss.min_leaf_hessian * unit_weight,
        min_gain=float((model.min_impurity_decrease or 0) * training.total_weight),
        l2=_l2(model, training, unit_weight),
        min_gain_per_dispersion=_min_gain_per_dispersion(model, training, unit_weight),
        l2_per_dispersion=_LOG_LINK_L2_PER_DISPERSION * _event_rarity(model, training),
        unit_weight=unit_weight,
        max_delta_step=loss.max_delta_step,
        subsample=float(model.subsample),
        max_features=resolve_max_features(model.max_features, n_features),
        random_thresholds=model.splitter == "random",
        min_category_rows=min(max(min_leaf_rows // 2, 1), _MIN_CATEGORY_ROWS),
        refits_leaves=loss.refits_leaves,
    )


def _min_leaf_rows(model: GradientBoostingParameters, n_rows: int) -> int:
    """The user's `min_samples_leaf` as a count, or the default for a table of this size."""
    if model.min_samples_leaf is None:
        return int(np.interp(n_rows, _LEAF_GROWTH_ROWS, _DEFAULT_MIN_LEAF_ROWS))
    return min(resolve_count("min_samples_leaf", model.min_samples_leaf, n_rows, 1), n_rows)


def _smallness(model: GradientBoostingParameters, n_rows: int) -> float:
    """From 1 for a very small table to 0 for an ordinary one, or if the user sizes the leaves."""
    if model.min_samples_leaf is not None:
        return 0.0
    return float(np.interp(n_rows, _SMALL_TABLE_ROWS, (1.0, 0.0)))


def _event_rarity(model: GradientBoostingParameters, training: RawPredictions) -> float:
    """From 1 for rare counts or skewed amounts under a log link, to 0 for steady ones.

    It is also 0 under any other link, or if the user has set the L2.
    """
    loss = training.loss
    if loss.task != "regression" or not loss.has_log_scale or model.l2_regularization is not None:
        return 0.0
    y, weight = training.data.y, training.data.weight
    mean = np.average(y, weights=weight)
    if mean == 0:
        return 1.0
    relative_variance = np.average((y / mean - 1) ** 2, weights=weight)
    return float(np.interp(relative_variance, _NOISY_RELATIVE_VARIANCE, (0.0, 1.0)))


def _l2(model: GradientBoostingParameters, training: RawPredictions, unit_weight: float) -> float:
    """The user's `l2_regularization`, or the part of the default that is the same in each round."""
    if model.l2_regularization is not None:
        return float(model.l2_regularization)
    if training.loss.task == "regression":
        return 0.0
    n_units = training.total_weight / unit_weight
    l2 = float(np.clip(_L2_TIMES_ROWS / n_units, *_L2_RANGE))
    small_table_l2 = min(_SMALL_TABLE_L2, _MAX_SMALL_TABLE_L2_PER_ROW * n_units)
    l2 += small_table_l2 * _smallness(model, len(training.data.y))
    return unit_weight * l2 + _L2_PER_EXCESS_CLASS_WEIGHT * excess_class_weight(training)


def _min_gain_per_dispersion(
    model: GradientBoostingParameters, training: RawPredictions, unit_weight: float
) -> float:
    """The gain that splits need where there is little to learn from, unless the user has set it."""
    if model.min_impurity_decrease is not None:
        return 0.0
    gain = max(
        _SMALL_TABLE_MIN_GAIN_PER_DISPERSION * _smallness(model, len(training.data.y)),
        _LOG_LINK_MIN_GAIN_PER_DISPERSION * _event_rarity(model, training),
    )
    if model.splitter == "random":
        gain *= _RANDOM_THRESHOLD_GAIN_SHARE
    return min(gain, _MAX_DEMANDED_GAIN_PER_ROW * training.total_weight / unit_weight)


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
