"""The losses of gradient boosting. Each is one class, which holds all that is known about it.

To add a loss:

1. Write a subclass of `Loss` here, after the example of `PoissonLoss`. It needs a `name`, a
   `task`, an `inverse_link`, a `y_domain`, an `initial_score` and its `derivatives`. If it has no
   useful hessian, return a hessian of 1 and define `leaf_values`, as `PinballLoss` does.
2. List the class in `LOSSES`, at the end of this file.
3. If it has parameters, make it a dataclass with a field for each, as `PinballLoss` is. They reach
   `derivatives` in order, as `context.parameters`. A field is filled from the estimator's parameter
   of the same name, so add that and its check to the estimator in `ensembles/boosting/gradient.py`.
   Saved models lack a new parameter, so give its default in `storage/registry.py` too, by `added`.
4. Name the loss in that estimator's docstring.

`derivatives` is compiled, and works on vectors of eight rows. It may use `+ - * /`, comparisons,
`where`, `minimum`, `maximum`, `absolute`, `exp` and `log`, but not NumPy, and no `if` on a vector.
Write `0.0 - x` for the negative of a vector, `exp(p * log(x))` for a power, and `broadcast(1.0)`
for a constant. `exp` and `log` clamp their arguments, so they never overflow and `0 * log(0)` is 0.
The other methods are ordinary Python. Under any link but the identity, `max_delta_step` limits a
leaf's step. All losses are compiled into one kernel, so an edit here compiles the engine again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, fields, is_dataclass
from inspect import get_annotations, signature
from typing import ClassVar, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committee.engine.grow.leafwise.quantiles import quantiles
from committee.engine.grow.leafwise.ties import choose_bandwidth, fade_near_zero, max_bandwidth
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.runtime.simd import absolute, broadcast, load, maximum, minimum, where
from committee.engine.runtime.simd_math import exp, log
from committee.engine.runtime.vector_type import Vector

Targets = NDArray[np.number]  # One for each row: a float in regression, or else a class code.
Derivatives = tuple[Vector, Vector, Vector]  # The loss, its gradient and its hessian, unweighted.
# A user's function of y and the raw scores. It returns gradient, hessian and optionally the loss.
LossFunction = Callable[[Targets, Floats], Sequence[ArrayLike]]

LossTask = Literal["regression", "binary", "multiclass"]
InverseLink = Literal["identity", "exp", "logistic", "softmax"]
TargetDomain = Literal["any", "non-negative", "positive"]

# The Newton step for a rare class, or for a count far from its estimate, can be as large as 1 / p
# and overshoot beyond repair. So steps on a log scale are limited to this.
_MAX_LOG_STEP = 5.0
_MIN_LEAF_HESSIAN = 1e-3
_MIN_CLASS_SHARE = 1e-15  # It gives a class without weight a finite score.
# These are the positions of the last two kernel parameters of a loss that uses `ties`.
_MAX_BANDWIDTH, _BANDWIDTH = -2, -1
_UNSET_BANDWIDTHS = (np.nan, 0.0)


class LossContext(NamedTuple):
    """What `Loss.derivatives` may read besides y and the raw scores."""

    parameters: Floats  # These are the values of `Loss.kernel_parameters`.
    output: int  # The output whose tree is being grown.
    row: int  # The first of the eight rows.
    log_sum_exp: Floats  # For each row, of all its raw scores. It is empty without a softmax.
    gradient: Floats  # With `precomputes_derivatives`, each row's for this output.
    hessian: Floats


class LossData(NamedTuple):
    """The training or the validation rows, as the Python methods of a loss see them."""

    y: Targets
    weight: Floats | None
    raw: Floats  # Shape (n_outputs, n_rows): the raw scores so far.
    # `Loss.prepare_round` may write to these, and `derivatives` finds them in its context.
    parameters: Floats
    gradient: Floats  # It has the shape of `raw` with `precomputes_derivatives`, or else is empty.
    hessian: Floats


class Loss(ABC):
    """A loss, as a function of a row's target and raw score. An instance holds no data."""

    name: ClassVar[str]  # The value of the estimator's `loss` that selects it.
    task: LossTask
    inverse_link: InverseLink  # It turns raw scores into predictions.
    y_domain: TargetDomain

    min_leaf_hessian: float = 0.0  # For rows of weight 1.
    precomputes_derivatives: ClassVar[bool] = False

    @abstractmethod
    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        """The best constant raw score of each output."""

    @staticmethod
    @abstractmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        """The loss of eight rows, and its first and second derivative by the raw score.

        The two derivatives may share a constant factor. The loss is what users see and what early
        stopping follows, so it includes the terms that depend on y alone.
        """

    def kernel_parameters(self) -> tuple[float, ...]:
        """What `derivatives` reads from `context.parameters`. By default, it is the fields."""
        return astuple(self) if is_dataclass(self) else ()

    def leaf_values(
        self, residuals: Floats, weight: Floats | None, leaves: Indices, parameters: Floats
    ) -> Floats:
        """Each leaf's best value, from the sampled rows' `y - raw` and their leaves.

        Only a loss without a useful hessian defines it. The others' leaves take Newton steps.
        """
        raise NotImplementedError

    def prepare_round(self, data: LossData) -> float | None:
        """Compute in Python whatever `derivatives` needs at the current scores.

        Returns the mean loss if `derivatives` does not give it, and otherwise None.
        """
        return None

    def prepare_evaluation(self, data: LossData) -> float | None:
        """As `prepare_round`, when only the loss is wanted and no tree follows."""
        return self.prepare_round(data)

    @property
    def n_outputs(self) -> int:
        """The number of raw scores of a row, and so of trees in a round."""
        return 1

    @property
    def refits_leaves(self) -> bool:
        """Whether the class defines `leaf_values`."""
        return type(self).leaf_values is not Loss.leaf_values

    @property
    def has_log_scale(self) -> bool:
        """Whether the raw score is a logarithm, of a mean or of odds."""
        return self.inverse_link != "identity"

    @property
    def max_delta_step(self) -> float:
        """The largest Newton step of a leaf, before the learning rate."""
        return _MAX_LOG_STEP if self.has_log_scale else np.inf

    def check_targets(self, y: Targets) -> None:
        """Refuse a y that is outside `y_domain`."""
        if self.y_domain == "any":
            return
        smallest = y.min()
        if smallest < 0 or (smallest == 0 and self.y_domain == "positive"):
            wanted = "only positive" if self.y_domain == "positive" else "no negative"
            raise ValueError(
                f"loss={self.name!r} needs a y with {wanted} values, but y holds {smallest:g}."
            )


# Regression


class SquaredErrorLoss(Loss):
    """The squared error. As in scikit-learn, the derivatives are those of half of it."""

    name = "squared_error"
    task = "regression"
    inverse_link = "identity"
    y_domain = "any"

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return np.array([np.average(y, weights=weight)])

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        error = raw - y
        return error * error, error, broadcast(1.0)


def _set_bandwidth(data: LossData) -> None:
    """Set the round's bandwidth for `fade_near_zero`. Its limit is found in the first round."""
    parameters = data.parameters
    if np.isnan(parameters[_MAX_BANDWIDTH]):
        parameters[_MAX_BANDWIDTH] = max_bandwidth(data.y, data.weight)
    if limit := parameters[_MAX_BANDWIDTH]:
        parameters[_BANDWIDTH] = choose_bandwidth(data.y - data.raw[0], data.weight, limit)


class AbsoluteErrorLoss(Loss):
    """The absolute error. The gradient is that of half of it, the pinball loss of the median."""

    name = "absolute_error"
    task = "regression"
    inverse_link = "identity"
    y_domain = "any"

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return quantiles(y, 0.5, weight)

    def kernel_parameters(self) -> tuple[float, ...]:
        return _UNSET_BANDWIDTHS

    def prepare_round(self, data: LossData) -> None:
        _set_bandwidth(data)

    def prepare_evaluation(self, data: LossData) -> None:
        """The loss does not depend on the bandwidth."""

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        error = raw - y
        slope = where(error > 0.0, 0.5, where(error < 0.0, -0.5, 0.0))
        gradient = fade_near_zero(slope, error, context.parameters[_BANDWIDTH])
        return absolute(error), gradient, broadcast(1.0)

    def leaf_values(
        self, residuals: Floats, weight: Floats | None, leaves: Indices, parameters: Floats
    ) -> Floats:
        return quantiles(residuals, 0.5, weight, leaves)


@dataclass
class HuberLoss(Loss):
    """Squared for errors up to delta, and linear beyond. Delta is their `alpha` quantile."""

    alpha: float

    name = "huber"
    task = "regression"
    inverse_link = "identity"
    y_domain = "any"

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return quantiles(y, 0.5, weight)

    def kernel_parameters(self) -> tuple[float, ...]:
        return (np.nan, *_UNSET_BANDWIDTHS)  # The first is delta, which each round sets anew.

    def prepare_round(self, data: LossData) -> None:
        self.prepare_evaluation(data)
        _set_bandwidth(data)

    def prepare_evaluation(self, data: LossData) -> None:
        # Validation rows get a delta of their own, so that their loss depends on predictions alone.
        errors = np.abs(data.y - data.raw[0])
        [delta] = quantiles(errors, self.alpha, data.weight)
        # Where most rows are fitted exactly, the others must still have a gradient.
        data.parameters[0] = delta or np.average(errors, weights=data.weight)

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        delta = context.parameters[0]
        error = raw - y
        slope = maximum(minimum(error, delta), -delta)
        gradient = fade_near_zero(slope, error, context.parameters[_BANDWIDTH])
        return slope * (error - 0.5 * slope), gradient, broadcast(1.0)

    def leaf_values(
        self, residuals: Floats, weight: Floats | None, leaves: Indices, parameters: Floats
    ) -> Floats:
        """One step from each leaf's median, as in Friedman (2001)."""
        delta = parameters[0]
        medians = quantiles(residuals, 0.5, weight, leaves)
        deviations = residuals - medians.take(leaves)
        deviations.clip(-delta, delta, out=deviations)
        if weight is not None:
            deviations *= weight
        return medians + np.bincount(leaves, deviations) / np.bincount(leaves, weight)


@dataclass
class PinballLoss(Loss):
    """The loss whose minimum is at the `alpha` quantile."""

    alpha: float

    name = "quantile"
    task = "regression"
    inverse_link = "identity"
    y_domain = "any"

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return quantiles(y, self.alpha, weight)

    def kernel_parameters(self) -> tuple[float, ...]:
        return (self.alpha, *_UNSET_BANDWIDTHS)

    def prepare_round(self, data: LossData) -> None:
        _set_bandwidth(data)

    def prepare_evaluation(self, data: LossData) -> None:
        """The loss does not depend on the bandwidth."""

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        alpha = context.parameters[0]
        error = raw - y
        slope = where(error > 0.0, 1.0 - alpha, where(error < 0.0, -alpha, 0.0))
        gradient = fade_near_zero(slope, error, context.parameters[_BANDWIDTH])
        return slope * error, gradient, broadcast(1.0)

    def leaf_values(
        self, residuals: Floats, weight: Floats | None, leaves: Indices, parameters: Floats
    ) -> Floats:
        return quantiles(residuals, self.alpha, weight, leaves)


def _log_of_mean(y: Targets, weight: Floats | None, loss_name: str) -> Floats:
    """The initial score of a loss that predicts the mean through a log link."""
    mean = np.average(y, weights=weight)
    if not mean > 0:
        raise ValueError(f"loss={loss_name!r} needs a y with a positive sum.")
    return np.array([np.log(mean)])


class PoissonLoss(Loss):
    """Half the Poisson deviance."""

    name = "poisson"
    task = "regression"
    inverse_link = "exp"
    y_domain = "non-negative"

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return _log_of_mean(y, weight, self.name)

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        mean = exp(raw)
        return y * (log(y) - raw) - y + mean, mean - y, mean


class GammaLoss(Loss):
    """Half the gamma deviance."""

    name = "gamma"
    task = "regression"
    inverse_link = "exp"
    y_domain = "positive"

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return _log_of_mean(y, weight, self.name)

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        ratio = y / exp(raw)
        return ratio - 1.0 - (log(y) - raw), 1.0 - ratio, ratio


# Classification


def _log_class_shares(y: Targets, weight: Floats | None, n_classes: int) -> Floats:
    totals = np.bincount(y, weight, n_classes)
    return np.log(np.maximum(totals / totals.sum(), _MIN_CLASS_SHARE))


class BinomialLoss(Loss):
    """The log loss of two classes. The raw score is the log odds of the second."""

    name = "log_loss"
    task = "binary"
    inverse_link = "logistic"
    y_domain = "any"
    min_leaf_hessian = _MIN_LEAF_HESSIAN

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return np.diff(_log_class_shares(y, weight, 2))

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        # Neither probability is computed as 1 less the other, so a tiny one keeps its digits.
        odds = exp(0.0 - absolute(raw))
        larger = 1.0 / (1.0 + odds)
        smaller = odds * larger
        is_correct = ((raw > 0.0) & (y > 0.0)) | ((raw <= 0.0) & (y <= 0.0))
        loss = where(is_correct, 0.0, absolute(raw)) - log(larger)
        gradient = (1.0 - (y + y)) * where(is_correct, smaller, larger)
        return loss, gradient, smaller * larger


class ExponentialLoss(Loss):
    """AdaBoost's loss, with raw scores on the scale of log odds like those of the log loss."""

    name = "exponential"
    task = "binary"
    inverse_link = "logistic"
    y_domain = "any"
    min_leaf_hessian = _MIN_LEAF_HESSIAN

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return np.diff(_log_class_shares(y, weight, 2))

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        loss = exp(raw * (0.5 - y))
        return loss, (0.5 - y) * loss, 0.25 * loss


@dataclass
class MultinomialLoss(Loss):
    """The log loss of more than two classes, with a raw score for each."""

    n_classes: int

    name = "log_loss"
    task = "multiclass"
    inverse_link = "softmax"
    y_domain = "any"
    min_leaf_hessian = _MIN_LEAF_HESSIAN

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        scores = _log_class_shares(y, weight, self.n_classes)
        return scores - scores.mean()

    def kernel_parameters(self) -> tuple[float, ...]:
        # Friedman's factor on the hessian allows for one of the scores being redundant.
        return (self.n_classes / (self.n_classes - 1),)

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        # The losses of all outputs are added up, so a row's loss is counted at its own class only.
        is_own_class = y == float(context.output)
        negative_log = load(context.log_sum_exp, context.row) - raw
        probability = exp(0.0 - negative_log)
        gradient = probability - where(is_own_class, 1.0, 0.0)
        hessian = context.parameters[0] * probability * (1.0 - probability)
        return where(is_own_class, negative_log, 0.0), gradient, hessian


# A user's function


class CustomLoss(Loss):
    """A user's function. The link and the initial score are those of the task's default loss.

    A subclass shares its compiled `derivatives`, and may change the other methods.
    """

    name = "custom"
    y_domain = "any"
    min_leaf_hessian = _MIN_LEAF_HESSIAN
    precomputes_derivatives = True

    def __init__(self, function: LossFunction, default: Loss) -> None:
        self._function = function
        self._default = default
        self.task = default.task
        self.inverse_link = default.inverse_link

    @property
    def n_outputs(self) -> int:
        return self._default.n_outputs

    def initial_score(self, y: Targets, weight: Floats | None) -> Floats:
        return self._default.initial_score(y, weight)

    def prepare_round(self, data: LossData) -> float:
        gradient, hessian, mean_loss = self.call(data.y, data.raw, data.weight)
        if not (np.isfinite(gradient).all() and hessian.min() >= 0 and 0 < hessian.max() < np.inf):
            raise ValueError(
                "The loss function must return finite gradients, and finite hessians that are not "
                "negative and not all zero. Return a hessian of 1 for plain gradient steps."
            )
        data.gradient[:] = gradient.T
        data.hessian[:] = hessian.T
        return mean_loss

    def prepare_evaluation(self, data: LossData) -> float:
        _, _, mean_loss = self.call(data.y, data.raw, data.weight)
        return mean_loss

    @staticmethod
    def derivatives(y: Vector, raw: Vector, context: LossContext) -> Derivatives:
        gradient = load(context.gradient, context.row)
        return broadcast(0.0), gradient, load(context.hessian, context.row)

    def call(self, y: Targets, raw: Floats, weight: Floats | None) -> tuple[Floats, Floats, float]:
        """The function's gradient, hessian and mean loss, which is NaN if it gives none."""
        # The function gets copies, so it may overwrite its arguments.
        scores = (raw[0] if self.n_outputs == 1 else raw.T).copy()
        results = self._function(y.copy(), scores)
        try:
            if not isinstance(results, tuple | list):
                raise ValueError(f"it returned one {type(results).__name__}")
            gradient, hessian, losses = (*results, np.nan) if len(results) == 2 else results
            return (
                np.broadcast_to(np.asarray(gradient, float), scores.shape),
                np.broadcast_to(np.asarray(hessian, float), scores.shape),
                float(np.average(np.broadcast_to(losses, len(scores)), weights=weight)),
            )
        except ValueError as error:
            raise ValueError(
                "The loss function must return (gradient, hessian) or (gradient, hessian, loss), "
                f"the first two in the shape of its scores, {scores.shape}: {error}."
            ) from error


def check_loss_class(loss_class: type[Loss]) -> None:
    """Tell the author of a new loss what it still lacks."""
    title = loss_class.__name__
    missing = sorted(loss_class.__abstractmethods__)
    if not hasattr(loss_class, "name"):
        missing.append("name")
    if missing:
        raise TypeError(f"{title} must define {' and '.join(missing)}.")
    choices = {"task": LossTask, "inverse_link": InverseLink, "y_domain": TargetDomain}
    for attribute, literal in choices.items():
        if getattr(loss_class, attribute, None) not in get_args(literal):
            raise TypeError(f"{title}.{attribute} must be one of {get_args(literal)}.")
    if signature(loss_class.derivatives).parameters.keys() != {"y", "raw", "context"}:
        raise TypeError(f"{title}.derivatives must be a static method of y, raw and context.")
    field_names = {field.name for field in fields(loss_class)} if is_dataclass(loss_class) else ()
    if any(name not in field_names for name in get_annotations(loss_class)):
        raise TypeError(f"{title} declares parameters, so it needs the decorator @dataclass.")


# The losses that an estimator selects by name. A task's first loss is its default.
LOSSES: tuple[type[Loss], ...] = (
    SquaredErrorLoss,
    AbsoluteErrorLoss,
    HuberLoss,
    PinballLoss,
    PoissonLoss,
    GammaLoss,
    BinomialLoss,
    ExponentialLoss,
    MultinomialLoss,
)
for _loss_class in LOSSES:
    check_loss_class(_loss_class)
