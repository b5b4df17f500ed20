"""What gradient boosting must know of each loss, besides its derivatives in the engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committee.core.base import flatten
from committee.core.parameters import check_choice
from committee.data.dataset import Dataset
from committee.engine.grow.leafwise import losses as engine
from committee.engine.grow.leafwise.losses import Objective, total_loss
from committee.engine.runtime.arrays import Floats
from committee.engine.runtime.jit import aligned
from committee.engine.runtime.row_blocks import room_for_sums
from committee.engine.runtime.simd import padded
from committee.ensembles.boosting.leaf_values import huber_steps, quantiles

_REGRESSION = {
    "squared_error": engine.SQUARED,
    "absolute_error": engine.ABSOLUTE,
    "huber": engine.HUBER,
    "quantile": engine.PINBALL,
    "poisson": engine.POISSON,
    "gamma": engine.GAMMA,
}
_CLASSIFICATION = {"log_loss": engine.LOGISTIC, "exponential": engine.EXPONENTIAL}
_LEAST_SHARE = 1e-15  # of a class that has no weight


@dataclass(frozen=True)
class Loss:
    """A loss for one task."""

    kind: int
    n_classes: int  # 0 in regression
    alpha: float
    function: Callable[..., Any] | None

    @classmethod
    def of(cls, loss: Any, n_classes: int, alpha: float) -> "Loss":
        if callable(loss):
            return cls(engine.GIVEN, n_classes, alpha, loss)
        names = _CLASSIFICATION if n_classes else _REGRESSION
        check_choice("loss", loss, names)
        if n_classes > 2 and loss == "exponential":
            raise ValueError(
                f"loss='exponential' is only suitable for two classes, and y has {n_classes}. "
                "Use loss='log_loss'."
            )
        kind = engine.SOFTMAX if n_classes > 2 else names[loss]
        return cls(kind, n_classes, 0.5 if kind == engine.ABSOLUTE else alpha, None)

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def link(self) -> str:
        if self.n_classes:
            return "softmax" if self.n_classes > 2 else "logistic"
        return "exp" if self.kind in (engine.POISSON, engine.GAMMA) else "identity"

    @property
    def refits_leaves(self) -> bool:
        """Whether it has no useful hessian, so that each leaf's value is searched for."""
        return self.kind in (engine.ABSOLUTE, engine.PINBALL, engine.HUBER)

    def check_targets(self, rows: Dataset) -> None:
        if self.link != "exp":
            return
        least, is_poisson = rows.target.values.min(), self.kind == engine.POISSON
        if least < 0 or (least == 0 and not is_poisson):
            name, wanted = ("poisson", "no negative") if is_poisson else ("gamma", "only positive")
            raise ValueError(
                f"loss={name!r} needs a y with {wanted} values, but y holds {least:g}."
            )

    def baseline(self, rows: Dataset) -> Floats:
        """The best constant scores; for a user's function, those of log loss or squared error."""
        if self.n_classes:
            shares = np.bincount(rows.target.values, rows.weight, self.n_classes)
            scores = np.log(np.maximum(shares / shares.sum(), _LEAST_SHARE))
            return scores - scores.mean() if self.n_classes > 2 else np.diff(scores)
        y = rows.target.values[:, 0]
        if self.refits_leaves:
            return quantiles(y, 0.5 if self.kind == engine.HUBER else self.alpha, rows.weight)
        mean = np.average(y, weights=rows.weight)
        if self.link == "exp" and not mean > 0:
            raise ValueError("loss='poisson' needs a y with a positive sum.")
        return np.array([np.log(mean) if self.link == "exp" else mean])


class RawPredictions:
    """Rows under a loss, with their scores so far, as the engine takes them."""

    def __init__(self, rows: Dataset, loss: Loss, start: Floats) -> None:
        """`start` has a column an output, and one row or a row for each."""
        n_rows, is_softmax = rows.table.n_rows, loss.kind == engine.SOFTMAX
        self.rows, self.loss = rows, loss
        self.total_weight = n_rows if rows.weight is None else float(rows.weight.sum())
        parameter = loss.n_classes / (loss.n_classes - 1) if is_softmax else loss.alpha
        n_given = loss.n_outputs if loss.function else 0
        self.objective = Objective(
            loss=loss.kind,
            n_rows=n_rows,
            parameter=np.array([parameter]),
            y=self._lines(1, rows.target.values.ravel())[0],
            weight=np.empty(0) if rows.weight is None else self._lines(1, rows.weight)[0],
            raw=self._lines(loss.n_outputs, start.T),
            normaliser=self._lines(int(is_softmax)).ravel(),
            given=self._lines(2 * n_given).reshape(2, n_given, padded(n_rows)),
        )
        self.raw = self.objective.raw[:, :n_rows]

    def prepare_round(self) -> float | None:
        """Do the part of a round's derivatives that the engine cannot. Returns a user's loss."""
        if self.loss.kind == engine.HUBER:
            self._choose_delta()
        if self.loss.function is None:
            return None
        gradient, hessian, mean_loss = self._call(self.loss.function)
        if not (np.isfinite(gradient).all() and hessian.min() >= 0 and 0 < hessian.max() < np.inf):
            raise ValueError(
                "The loss function must return finite gradients, and finite hessians that are not "
                "negative and not all zero. Return a hessian of 1 for plain gradient steps."
            )
        given = self.objective.given[:, :, : self.objective.n_rows]
        given[0], given[1] = -gradient.T, hessian.T
        return mean_loss

    def mean_loss(self) -> float:
        """NaN where a user's function does not give it."""
        if self.loss.function is not None:
            return self._call(self.loss.function)[2]
        self.prepare_round()
        pairs = np.empty(2 * len(self.objective.y), np.int64)
        sums = room_for_sums(self.objective.n_rows, 4)
        return total_loss(self.objective, pairs, sums) / self.total_weight

    def leaf_steps(self, leaves: NDArray[np.intp], sampled: Any) -> Floats:
        """Each leaf's best step, from its sampled rows."""
        errors, leaves = self._errors()[sampled], leaves[sampled]
        weight = None if self.rows.weight is None else self.rows.weight[sampled]
        if not len(errors):
            return np.zeros(1)
        if self.loss.kind == engine.HUBER:
            return huber_steps(errors, self.objective.parameter[0], weight, leaves)
        return quantiles(errors, self.loss.alpha, weight, leaves)

    def _lines(self, count: int, content: Any = 0.0) -> Floats:
        n_rows = self.rows.table.n_rows
        lines = aligned(count * padded(n_rows), np.float64).reshape(count, padded(n_rows))
        lines[:, :n_rows] = content
        return lines

    def _errors(self) -> Floats:
        return self.rows.target.values[:, 0] - self.raw[0]

    def _choose_delta(self) -> None:
        """From these rows' own errors, so that the loss depends on the predictions alone."""
        sizes, weight = np.abs(self._errors()), self.rows.weight
        [delta] = quantiles(sizes, self.loss.alpha, weight)
        # Where most rows are fitted exactly, the others must still pull.
        self.objective.parameter[0] = delta or np.average(sizes, weights=weight)

    def _call(self, function: Callable[..., Any]) -> tuple[Floats, Floats, float]:
        """A user's gradient, hessian and mean loss. The function may overwrite its arguments."""
        scores = flatten(self.raw.T).copy()
        results = function(self.rows.target.values.ravel().copy(), scores)
        try:
            if not isinstance(results, tuple | list):
                raise ValueError(f"it returned one {type(results).__name__}")
            gradient, hessian, losses = (*results, np.nan) if len(results) == 2 else results
            return (
                np.broadcast_to(np.asarray(gradient, float), scores.shape),
                np.broadcast_to(np.asarray(hessian, float), scores.shape),
                float(np.average(np.broadcast_to(losses, len(scores)), weights=self.rows.weight)),
            )
        except ValueError as error:
            raise ValueError(
                "The loss function must return (gradient, hessian) or (gradient, hessian, loss), "
                f"the first two in the shape of its scores, {scores.shape}: {error}."
            ) from error
