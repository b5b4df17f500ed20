"""Check the parameters of gradient boosting, and translate them for the engine."""

from dataclasses import fields, is_dataclass
from typing import Protocol

import numpy as np

from committee.core.parameters import check_choice, check_flag, check_number
from committee.data.task import Task
from committee.engine.grow.leafwise.losses import LOSSES, CustomLoss, Loss, LossFunction
from committee.engine.grow.leafwise.objective import RawPredictions
from committee.engine.grow.leafwise.state import LeafwiseParameters
from committee.learners.trees.parameters import resolve_count, resolve_limit, resolve_max_features

# In classification, L2 keeps leaves that are already right from growing ever more certain. Small
# tables need that most, and on large ones it only slows learning. So it falls with the rows.
_L2_TIMES_ROWS = 300
_L2_RANGE = (0.01, 0.1)
_MIN_CATEGORY_ROWS = 10


class GradientBoostingParameters(Protocol):
    """The parameters of the estimators that this module reads."""

    loss: str | LossFunction
    learning_rate: float
    n_estimators: int
    subsample: float
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_impurity_decrease: float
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
    check_number("min_impurity_decrease", model.min_impurity_decrease, 0)
    check_number("max_bins", model.max_bins, 2, integer=True, optional=True)
    check_choice("splitter", model.splitter, ("best", "random"))
    check_choice("criterion", model.criterion, ("friedman_mse", "squared_error"))
    check_choice("init", model.init, (None, "zero"))
    check_flag("warm_start", model.warm_start)


def make_loss(model: GradientBoostingParameters, task: Task) -> Loss:
    """The loss that `model.loss` selects for this task."""
    if task.is_regression:
        named = suitable = [each for each in LOSSES if each.task == "regression"]
    elif task.n_classes == 1:
        raise ValueError("Gradient boosting needs two classes or more, and y has only one class.")
    else:
        named = [each for each in LOSSES if each.task != "regression"]
        loss_task = "binary" if task.n_classes == 2 else "multiclass"
        suitable = [each for each in named if each.task == loss_task]
    default = suitable[0]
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
    min_leaf_rows = min(
        resolve_count("min_samples_leaf", model.min_samples_leaf, n_rows, 1), n_rows
    )
    min_split_rows = resolve_count("min_samples_split", model.min_samples_split, n_rows, 2)
    # Weights count as repeated rows. Where their mean is below 1, the defaults shrink with it.
    row_weight = min(1.0, training.total_weight / n_rows)
    if model.l2_regularization is not None:
        l2 = float(model.l2_regularization)
    elif loss.task == "regression":
        l2 = 0.0
    else:
        unclipped = _L2_TIMES_ROWS * row_weight / training.total_weight
        l2 = row_weight * float(np.clip(unclipped, *_L2_RANGE))
    return LeafwiseParameters(
        learning_rate=float(model.learning_rate),
        max_leaves=resolve_limit("max_leaf_nodes", model.max_leaf_nodes, 2),
        max_depth=resolve_limit("max_depth", model.max_depth, 1),
        min_split_rows=max(min_split_rows, 2 * min_leaf_rows),
        min_leaf_rows=min_leaf_rows,
        min_leaf_hessian=loss.min_leaf_hessian * row_weight,
        min_gain=float(model.min_impurity_decrease * training.total_weight),
        l2=l2,
        max_delta_step=loss.max_delta_step,
        subsample=float(model.subsample),
        max_features=resolve_max_features(model.max_features, n_features),
        random_thresholds=model.splitter == "random",
        min_category_rows=min(max(min_leaf_rows // 2, 1), _MIN_CATEGORY_ROWS),
        refits_leaves=loss.refits_leaves,
    )
