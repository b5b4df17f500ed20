"""Any scikit-learn estimator as a member."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sklearn  # loads pipeline and model_selection, which take half a second, on first use
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from committee.data.containers import cut_to_rows
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.threads import thread_budget
from committee.members.base import flatten, reads_tables
from committee.members.jobs import comes_from, is_small, run_jobs, run_predictions, sharing_threads
from committee.members.protocol import Draw, Fitted, Floats
from committee.members.shortcuts import (
    checked_for_tree,
    learned_from_numbers,
    may_learn_from_numbers,
)

_ROWS_FOR_THREADS = 50  # a prediction of fewer is mostly Python, which threads only slow


def last_step(estimator: Any) -> Any:
    return (
        last_step(estimator[-1]) if isinstance(estimator, sklearn.pipeline.Pipeline) else estimator
    )


def fit_keyword(estimator: Any, name: str) -> str | None:
    """The keyword by which `fit` takes "sample_weight" or "groups", if it does."""
    if has_fit_parameter(estimator, name):
        return name
    if get_config()["enable_metadata_routing"]:
        return name if get_routing_for_object(estimator).consumes("fit", [name]) else None
    if name == "groups" and isinstance(
        estimator, sklearn.model_selection.GridSearchCV | sklearn.model_selection.RandomizedSearchCV
    ):
        return name
    if isinstance(estimator, sklearn.pipeline.Pipeline) and (
        keyword := fit_keyword(estimator[-1], name)
    ):
        return f"{estimator.steps[-1][0]}__{keyword}"
    return None


def group_arguments(estimator: Any, groups: Any) -> dict[str, Any]:
    """Groups for its `fit`, if it takes them: its own inner splits need them."""
    keyword = None if groups is None else fit_keyword(estimator, "groups")
    return {keyword: groups} if keyword else {}


def check_routing(ensemble: Any, fit_params: Mapping[str, Any]) -> None:
    if fit_params and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"Passing extra keyword arguments to {type(ensemble).__name__}.fit is only supported "
            f"if enable_metadata_routing=True (sklearn.set_config). Got: {set(fit_params)}"
        )


def seeded_clone(estimator: Any, seed: int, keep_seeds: bool = False) -> Any:
    """A clone with every nested `random_state` set; with `keep_seeds`, only those that are None."""
    member = clone(estimator)
    names = [
        name
        for name, value in sorted(member.get_params().items())
        if name.rpartition("__")[2] == "random_state" and not (keep_seeds and value is not None)
    ]
    if names:
        member.set_params(**{name: (int(seed) + n) % 2**31 for n, name in enumerate(names)})
    return member


def _labels_for(member: Any, classes: NDArray[Any]) -> NDArray[Any]:
    """Members learn the original labels, but for XGBoost, which refuses all but 0, 1, 2..."""
    return np.arange(len(classes)) if comes_from(last_step(member), "xgboost") else classes


def fit_member(member: Any, X: Any, target: Target, **fit_params: Any) -> Any:
    """The member, fitted. Ours take a `Table` and the target with nothing encoded again."""
    if isinstance(member, FrozenEstimator):
        return member
    if target.classes is not None and is_regressor(member):  # a stack may regress on class codes
        target = Target(target.values[:, None].astype(np.float64))
    if target.classes is not None and (target.values == target.values[0]).all():
        # Many classifiers refuse a single class, which a draw or a fold may well hold.
        return DummyClassifier().fit(np.zeros((1, 1)), target.take([0]).as_y())
    if reads_tables(member):
        return member.fit(X, target.without_absent_classes(), **fit_params)
    if target.classes is not None:
        labels = _labels_for(member, target.classes)
        # Members sort y, which is far quicker for fixed-width text than for objects.
        target = Target(
            target.values, np.array(labels.tolist()) if labels.dtype == object else labels
        )
    with sharing_threads(member):
        member.fit(_input_for(member, X), target.as_y(), **fit_params)
    return member


def _input_for(member: Any, X: Any) -> Any:
    return X.source if isinstance(X, Table) and not reads_tables(member) else X


def ask(member: Any, method: str, X: Any) -> NDArray[Any]:
    X = X.numbers if learned_from_numbers(member, X) else _input_for(member, X)
    if (checked := checked_for_tree(member, X)) is not None:
        return getattr(member, method)(checked, check_input=False)
    return np.asarray(getattr(member, method)(X))


def class_codes(member: Any, labels: NDArray[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    """The positions in `classes` of a member's labels."""
    known = _labels_for(member, classes)
    if (known.dtype.kind in "OUS") == (labels.dtype.kind in "OUS"):
        codes = np.minimum(np.searchsorted(known, labels), len(known) - 1)
        if (known[codes] == labels).all():
            return codes
    raise ValueError(
        f"The member {type(member).__name__} gives the labels {np.unique(labels)[:10].tolist()}, "
        f"but the classes are {classes[:10].tolist()}. Members must predict the same labels."
    )


def by_class(member: Any, columns: Floats, classes: NDArray[Any], absent: Any = 0.0) -> Floats:
    """A member's columns in the order of `classes`, with `absent` for those that it never saw."""
    labels = np.asarray(member.classes_)
    if len(labels) == len(classes) and (labels == classes).all():
        return columns.astype(np.float64, copy=False)
    spread = np.full((len(columns), len(classes)), absent, np.float64)
    spread[:, class_codes(member, labels, classes)] = columns[:, : len(labels)]
    return spread


def member_output(member: Any, X: Any, classes: Any, votes: bool = False) -> Floats:
    """Values, probabilities or votes. A member without probabilities votes."""
    if classes is None:
        values = ask(member, "predict", X).astype(np.float64, copy=False)
        return values.reshape(len(values), -1)
    if not votes and hasattr(member, "predict_proba"):
        return by_class(member, ask(member, "predict_proba", X), classes)
    return one_hot(class_codes(member, ask(member, "predict", X).ravel(), classes), len(classes))


def one_hot(codes: NDArray[Any], n_classes: int) -> Floats:
    return (codes[:, None] == np.arange(n_classes)).astype(np.float64)


@dataclass(frozen=True, eq=False)
class ForeignMembers(Sequence[Any]):
    """Fitted estimators, each with the columns that it reads."""

    estimators: tuple[Any, ...]
    columns: tuple[NDArray[np.intp] | None, ...]  # None: all
    n_columns: int  # of the whole table
    classes: NDArray[Any] | None

    @classmethod
    def of(cls, estimators: Sequence[Any], table: Table, target: Target) -> "ForeignMembers":
        """Members that all read the whole table."""
        columns = (None,) * len(estimators)
        return cls(tuple(estimators), columns, table.schema.n_columns, target.classes)

    def __len__(self) -> int:
        return len(self.estimators)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, estimators=self.estimators[index], columns=self.columns[index])
        return self.estimators[index]

    def __add__(self, later: "ForeignMembers") -> "ForeignMembers":
        estimators, columns = self.estimators + later.estimators, self.columns + later.columns
        return replace(later, estimators=estimators, columns=columns)

    def take(self, positions: Sequence[int] | NDArray[np.intp]) -> "ForeignMembers":
        """Some of the members, in the order given."""
        estimators = tuple(self.estimators[each] for each in positions)
        return replace(
            self, estimators=estimators, columns=tuple(self.columns[each] for each in positions)
        )

    def _output(self, table: Table, votes: bool, index: int) -> Floats:
        part = table.take(columns=self.columns[index])
        return member_output(self.estimators[index], part, self.classes, votes)

    def outputs(self, table: Table, votes: bool = False) -> Iterator[Floats]:
        return map(partial(self._output, table, votes), range(len(self)))

    def add_outputs(
        self,
        table: Table,
        total: Floats,
        weights: Floats,
        first_columns: NDArray[np.int32],
        votes: bool,
        n_threads: int,
    ) -> None:
        if table.n_rows >= _ROWS_FOR_THREADS and not any(map(reads_tables, self.estimators)):
            work = partial(self._output, table, votes)
            outputs = run_predictions(work, len(self), n_threads)
        else:
            outputs = self.outputs(table, votes)  # ours spread their rows over the threads
        with thread_budget(n_threads):
            for output, weight, start in zip(outputs, weights, first_columns, strict=True):
                total[:, start : start + output.shape[1]] += weight * output

    def importances(self) -> Floats:
        shares = np.zeros((len(self), self.n_columns))
        for row, member, columns in zip(shares, self.estimators, self.columns, strict=True):
            read = np.arange(self.n_columns) if columns is None else columns
            if not isinstance(member, DummyClassifier):
                np.add.at(row, read, member.feature_importances_)
        totals = shares.sum(axis=1, keepdims=True)
        return shares / np.where(totals > 0, totals, 1)


class ForeignLearner:
    """Fits clones of one estimator to draws of one table, each with its part of `fit_params`."""

    def __init__(
        self,
        estimator: Any,
        table: Table,
        n_threads: int,
        fit_params: Mapping[str, Any] | None = None,
        may_use_processes: bool = False,
    ) -> None:
        self._fit_params, self._may_use_processes = fit_params or {}, may_use_processes
        self._gives_numbers = may_learn_from_numbers(estimator, table)
        self._counts_as_weights = has_fit_parameter(estimator, "sample_weight")
        self._estimator, self._table, self._n_threads = estimator, table, n_threads
        self._keyword = fit_keyword(estimator, "sample_weight")
        self.takes_weights = self._keyword is not None

    def fit_one(self, target: Target, draw: Draw) -> Fitted:
        # A member may keep what it is given.
        target = Target(target.values.copy(), target.classes)
        draw = draw if draw.weight is None else draw._replace(weight=draw.weight.copy())
        (fitted,) = run_jobs(lambda _: self._fit_and_predict(target, draw), 1, self._n_threads)
        return fitted

    def fit_many(
        self, target: Target, draws: Sequence[Draw], out_of_bag: bool = False, votes: bool = False
    ) -> Iterator[Fitted]:
        work = partial(self._fit_draw, target, draws, out_of_bag, votes)
        return run_jobs(
            work,
            len(draws),
            self._n_threads,
            may_be_brief=is_small(self._table),
            may_use_processes=self._may_use_processes,
        )

    def collect(self, members: Sequence[Any]) -> ForeignMembers:
        estimators, columns, classes = zip(*members, strict=True) if members else ((), (), [None])
        return ForeignMembers(estimators, columns, self._table.schema.n_columns, classes[0])

    def _fit_and_predict(self, target: Target, draw: Draw) -> Fitted:
        fraction = getattr(last_step(self._estimator), "max_samples", None)
        if draw.weight is not None and isinstance(fraction, float | np.floating):
            # It is one of the total weight, and a booster's weights may sum to one.
            scale = np.count_nonzero(draw.weight) / draw.weight.sum()
            draw = draw._replace(weight=draw.weight * scale)
        member, table = self._fit(target, draw), self._table.take(columns=draw.columns)
        if target.classes is None:
            output = flatten(member_output(member, table, None))
        else:
            labels = ask(member, "predict", table).ravel()
            output = class_codes(member, labels, target.classes).astype(np.int32)
        return Fitted((member, draw.columns, target.classes), output)

    def _fit_draw(
        self, target: Target, draws: Sequence[Draw], out_of_bag: bool, votes: bool, index: int
    ) -> Fitted:
        draw = draws[index]
        member, output = self._fit(target, draw), np.empty((0, target.n_outputs))
        if out_of_bag and draw.counts is not None and not draw.counts.all():
            unseen = self._table.take(draw.counts == 0, draw.columns)
            output = member_output(member, unseen, target.classes, votes)
        return Fitted((member, draw.columns, target.classes), output)

    def _fit(self, target: Target, draw: Draw) -> Any:
        rows, weight = self._rows_and_weight(draw)
        table, target = self._table.take(rows, draw.columns), target.take(rows)
        fit_params = cut_to_rows(self._fit_params, rows, self._table.n_rows)
        if weight is not None:
            fit_params[str(self._keyword)] = weight
        X = table.numbers if self._gives_numbers else table
        return fit_member(seeded_clone(self._estimator, draw.seed), X, target, **fit_params)

    def _rows_and_weight(self, draw: Draw) -> tuple[NDArray[np.intp] | None, Floats | None]:
        """The rows that count (None: all, once) and their weights (None: equal)."""
        counts = np.ones(self._table.n_rows, np.intp) if draw.counts is None else draw.counts
        weight = draw.weight
        if weight is not None:
            counts = np.where(weight > 0, counts, 0)
        # A pipeline's earlier steps would not see counts that are given as weights.
        if counts.max() > 1 and self._counts_as_weights:
            weight = counts.astype(np.float64) if weight is None else weight * counts
            counts = np.minimum(counts, 1)
        rows = None if (counts == 1).all() else np.repeat(np.arange(len(counts)), counts)
        if weight is not None and rows is not None:
            weight = weight[rows]
        if weight is None or self.takes_weights:
            return rows, weight
        if np.ptp(weight) == 0:
            return rows, None
        raise ValueError(
            f"The member {type(self._estimator).__name__} takes no sample_weight. "
            "Fit without weights, or choose a member that takes them."
        )
