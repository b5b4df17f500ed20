"""The base classes of every estimator.

A `Model` reads its input and knows its task. An `Ensemble` predicts from members and a rule, and a
`SingleModel` from one fitted function. `Classifier` or `Regressor` adds the public methods.
A subclass's `fit` calls `_start_fit`, then sets `members_` and `rule_`, or `predictor_`.
"""

import inspect
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from committee.core.contracts import HeldOutPredictions, Members, OutOfBagPredictor, Predictor
from committee.core.lazy_prediction import lazy_on_dask
from committee.core.metrics import predicted_classes
from committee.core.monotonic import without_constrained_parts
from committee.core.parameters import ParameterError
from committee.core.rules.base import Rule
from committee.core.view import EnsembleView, HasMembers, is_our_class
from committee.data.column_settings import ColumnSettings
from committee.data.containers import as_container
from committee.data.dataset import Dataset
from committee.data.fingerprint import Fingerprint
from committee.data.groups import check_groups
from committee.data.lost_columns import MIN_ROWS_TO_REPORT, warn_of_lost_columns
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.task import Task
from committee.data.training_table import training_table, with_groups_in_table, with_text_scores
from committee.data.types import Container, Labels, MonotonicConstraints, TableLike
from committee.data.weights import check_weights, weigh_classes
from committee.engine.runtime.arrays import Floats, Indices
from committee.parallel.budget import count_threads

_MAX_FINGERPRINTS = 16  # Warm starts on ever new rows must not grow a model without bound.


def is_ours(estimator: object) -> bool:
    """Whether its class is one of this package's. A user's subclass may behave in any way."""
    return is_our_class(type(estimator))


@cache
def fitted_attribute_names(cls: type) -> frozenset[str]:
    """The fitted attributes that our classes declare, without any of a user's subclass."""
    ours = filter(is_our_class, cls.__mro__)
    declared = (name for base in ours for name in inspect.get_annotations(base))
    return frozenset(name for name in declared if name.endswith("_") and not name.startswith("_"))


def reads_tables(estimator: object) -> bool:
    """Whether it takes a `Table` as X, and so shares our encoding."""
    return isinstance(estimator, Model) and is_ours(estimator)


class Model(BaseEstimator):
    """Any of our estimators.

    It acts on the parameters `estimator`, `column_kinds`, `categorical_features`, `monotonic_cst`,
    `class_weight`, `warm_start` and `n_jobs`, in a subclass that has them. Each class declares its
    fitted attributes by annotations, and a new fit forgets only those.
    """

    schema_: Schema
    task_: Task
    n_features_in_: int
    feature_names_in_: Labels
    n_outputs_: int
    classes_: Labels
    n_classes_: int

    @abstractmethod
    def __sklearn_is_fitted__(self) -> bool: ...

    @abstractmethod
    def _predict_outputs(self, X: TableLike) -> Floats:
        """Probabilities as rows by classes, or values as rows by targets."""

    @abstractmethod
    def _read_y(self, y: ArrayLike) -> Target:
        """y as class labels, or as regression targets."""

    @property
    def column_kinds_(self) -> dict[str | int, str]:
        """The kind of each column, by its name or else its position."""
        self._check_fitted()
        if not self._encodes():
            raise AttributeError("Members from other libraries read the columns in their own way.")
        columns = self.schema_.names or range(self.schema_.n_columns)
        return dict(zip(columns, self.schema_.kinds, strict=True))

    def __sklearn_tags__(self) -> Tags:
        """Our trees take NaN and sparse input. An ensemble takes what all its members take."""
        tags = super().__sklearn_tags__()
        inputs = [get_tags(template).input_tags for template in self._templates()]
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        return tags

    def _templates(self) -> list[BaseEstimator]:
        """The estimators that the user gave as members."""
        estimator = getattr(self, "estimator", None)
        return [estimator] if hasattr(estimator, "__sklearn_tags__") else []

    def _encodes(self) -> bool:
        """Whether a member reads our numbers. If none does, no levels need recording."""
        templates = self._templates()
        ours = [each for each in templates if isinstance(each, Model)]
        return not templates or any(each._encodes() for each in ours)

    def _reads_features(self) -> bool:
        """Whether it reads `Table.numbers` itself, rather than hand the table on to members."""
        return True

    def _column_settings(self) -> ColumnSettings:
        """The estimator's own settings or, where those are the defaults, its member's."""
        settings = ColumnSettings(
            getattr(self, "categorical_features", "from_dtype"), getattr(self, "column_kinds", None)
        )
        member = getattr(self, "estimator", None)
        if isinstance(member, Model):
            return settings.with_defaults_from(member._column_settings())
        return settings

    def _monotonic_cst(self) -> MonotonicConstraints:
        """The constraints of the trees that read this model's features."""
        member = getattr(self, "estimator", None)
        if isinstance(member, Model) and self._reads_features():
            return member._monotonic_cst()
        return getattr(self, "monotonic_cst", None)

    def _schema_of(self, X: Container, outer: Schema | None = None) -> Schema:
        settings = self._column_settings()
        if self._encodes():
            return Schema.of(X, *settings, outer)
        if settings.column_kinds is not None:
            raise ParameterError(
                "column_kinds has no effect here, since every member is another library's and is "
                "given X as it is. Leave it as None."
            )
        return Schema.layout_of(X) if settings.is_default else Schema.of(X, *settings)

    def _start_fit(
        self,
        X: TableLike,
        y: ArrayLike | Target | None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        scores_text: bool = True,
    ) -> Dataset:
        """Read the training data, and record its columns and task.

        An earlier fit is forgotten, unless `warm_start` continues it with the same columns. The
        weights include `class_weight`, except "balanced_subsample", which belongs to each draw.
        A fit that holds rows out turns `scores_text` off, and calls `_score_text` on the rest.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        is_warm = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        table = self._read_table(X) if is_warm else self._new_training_table(X)
        data = Dataset(table, self._target(y), groups=check_groups(groups, table.n_rows))
        weight = check_weights(sample_weight, table.n_rows)
        class_weight = getattr(self, "class_weight", None)
        if not (isinstance(class_weight, str) and class_weight == "balanced_subsample"):
            weight = weigh_classes(class_weight, data.target, weight)
        if is_warm:
            self._check_same_target(data.target)
            # An ensemble's table that this member can share has no levels beyond its schema's.
            if not (isinstance(X, Table) and X.schema.has_main_features_of(self.schema_)):
                data = replace(data, table=self._warm_start_table(table))
        else:
            self._record(table.schema, data.target)
        data = with_groups_in_table(replace(data, weight=weight))
        self._record_rows(data)
        return self._score_text(data) if scores_text else data

    def _score_text(self, training: Dataset) -> Dataset:
        """Learn scores for any texts from these rows. A warm start keeps those that it has."""
        if self.__sklearn_is_fitted__() or not self._reads_features():
            return training
        training = with_text_scores(training, self._n_threads())
        self.schema_ = training.table.schema
        return training

    def _new_training_table(self, X: TableLike) -> Table:
        """X under a schema of its own, or an ensemble's table if this member can share it."""
        if isinstance(X, Table) and X.is_shared and self._column_settings().is_default:
            table = X
        elif isinstance(X, Table):
            table = self._recorded_table(X.source, outer=X.schema)
        else:
            table = self._recorded_table(as_container(X))
        schema = without_constrained_parts(table.schema, self._monotonic_cst())
        if schema.scorers:
            schema = replace(schema, scorers=())  # They have seen rows that this model may not.
        return table if schema is table.schema else table.with_schema(schema)

    def _recorded_table(self, X: Container, outer: Schema | None = None) -> Table:
        schema = self._schema_of(X, outer)
        return training_table(schema, X) if self._encodes() else Table(schema, X)

    def _warm_start_table(self, table: Table) -> Table:
        """The table that a warm start learns from, given it as the earlier fit reads it."""
        return table

    def _target(self, y: ArrayLike | Target) -> Target:
        return y if isinstance(y, Target) else self._read_y(y)

    def _record(self, schema: Schema, target: Target) -> None:
        """Forget any earlier fit, and set the attributes that describe X and y."""
        # Old members must not outlive their schema, even if this fit fails.
        cls: type = type(self)
        for name in fitted_attribute_names(cls).intersection(vars(self)):
            delattr(self, name)
        self.schema_ = schema
        if schema.n_columns:
            self.n_features_in_ = schema.n_columns
        if schema.names:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        self._record_task(target)

    def _record_rows(self, data: Dataset) -> None:
        """An ensemble notes here how to recognise its training rows."""

    def _record_task(self, target: Target) -> None:
        self.task_ = target.task
        self.n_outputs_ = target.n_outputs if target.task.is_regression else 1
        if target.task.is_classification:
            self.classes_ = target.task.classes
            self.n_classes_ = target.task.n_classes

    def _set_fitted(self, attributes: Mapping[str, object] | None) -> None:
        """Set the attributes of a fit. They come as a mapping because callbacks take them so."""
        for name, value in (attributes or {}).items():
            setattr(self, name, value)

    def _check_same_target(self, target: Target) -> None:
        if target.task.is_regression:
            is_same = target.n_outputs == self.n_outputs_
        else:
            is_same = np.array_equal(target.task.classes, self.classes_)
        if not is_same:
            raise ValueError(
                "warm_start needs the classes or targets of the first fit, and y has others. "
                "Set warm_start=False to start again."
            )

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )

    def _table(self, X: TableLike) -> Table:
        """X, read as the training table was, with a warning of any column that it has lost."""
        table = self._read_table(X)
        if table.n_rows >= MIN_ROWS_TO_REPORT and not isinstance(X, Table):
            warn_of_lost_columns(table)
        return table

    def _read_table(self, X: TableLike) -> Table:
        self._check_fitted()
        if isinstance(X, Table):
            if X.schema is self.schema_ or X.schema == self.schema_:
                return X
            if X.schema.has_main_features_of(self.schema_):
                return X.with_schema(self.schema_)
            X = X.source
        return Table(self.schema_, X, type(self).__name__)

    def _n_threads(self) -> int:
        return count_threads(getattr(self, "n_jobs", None))


class SingleModel(Model):
    """A model that has no members, such as a network or the default combiner of a stack."""

    predictor_: Predictor

    def __sklearn_is_fitted__(self) -> bool:
        return "predictor_" in vars(self)

    def _predict_outputs(self, X: TableLike) -> Floats:
        table = self._table(X)
        return self.predictor_.predict(table)


class Ensemble(Model, HasMembers):
    """Members and the rule that combines them.

    The methods from `_view` on are what analysis knows of an ensemble, through `EnsembleView`.
    A subclass overrides those whose default does not suit it.
    """

    members_: Members
    rule_: Rule
    # There is one for each table that the members learned from. Older model files have none.
    fingerprints_: tuple[Fingerprint, ...]

    @property
    def estimators_(self) -> Sequence[BaseEstimator]:
        """The fitted members, as a sequence of estimators."""
        self._check_fitted()
        return self.members_

    def __sklearn_is_fitted__(self) -> bool:
        return "rule_" in vars(self)

    def _record(self, schema: Schema, target: Target) -> None:
        super()._record(schema, target)
        self.fingerprints_ = ()

    def _record_rows(self, data: Dataset) -> None:
        self._add_fingerprint(Fingerprint.of(data))

    def _add_fingerprint(self, new: Fingerprint) -> None:
        others = [each for each in self.fingerprints_ if each.checksum != new.checksum]
        self.fingerprints_ = (*others, new)[-_MAX_FINGERPRINTS:]

    def _predict_outputs(self, X: TableLike) -> Floats:
        table = self._table(X)
        # One row gains nothing from threads, and counting them would add a fifth to its time.
        n_threads = 1 if table.n_rows == 1 else self._n_threads()
        return self._current_rule().predict(self.members_, table, n_threads)

    def _warm_start_table(self, table: Table) -> Table:
        schema = self.schema_.with_levels_of(table.source) if self.schema_.codes else self.schema_
        if schema is self.schema_:
            return table
        self._add_levels(schema)
        return self._table(table)

    def _add_levels(self, schema: Schema) -> None:
        """Adopt a schema with more levels. Only later members will learn them."""
        self.members_ = self.members_.with_new_levels(schema)
        self.schema_ = schema

    def _current_rule(self) -> Rule:
        """`rule_`, with any parameter that may be changed after the fit."""
        return self.rule_

    def _view(self) -> EnsembleView:
        self._check_fitted()
        return EnsembleView(self, self, self._current_rule(), self.task_.classes)

    def _member_names(self) -> tuple[str, ...] | None:
        """None where the members are made from one template, and go by their positions."""
        return None

    def _with_members(self, positions: Indices, training: Table | None) -> "Ensemble":
        """A subclass that has fitted attributes about its members takes subsets of those too."""
        smaller = copy(self)
        smaller.members_ = self.members_.take(positions)
        smaller.rule_ = self._current_rule().subset(positions, training)
        return smaller

    def _was_fitted_on(self, target: Target) -> bool:
        """Whether its bags or folds are known to be of this target, row for row."""
        return False

    def _held_out_predictions(self, data: Dataset) -> HeldOutPredictions | None:
        return None

    def _out_of_bag_predictor(self, data: Dataset) -> OutOfBagPredictor | None:
        return None


def flatten(columns: Floats) -> Floats:
    """A single column as a vector, as scikit-learn returns it."""
    return columns[:, 0] if columns.shape[1] == 1 else columns


class Classifier(ClassifierMixin, Model):
    """A model that predicts probabilities."""

    # Whether classes whose probabilities differ only by rounding error count as tied.
    _rounds_ties: ClassVar[bool] = False

    def _read_y(self, y: ArrayLike) -> Target:
        return Target.of_labels(y)

    @lazy_on_dask
    def predict(self, X: TableLike) -> np.ndarray:
        """The likeliest label of each row; the first of `classes_` wins a tie."""
        probabilities = self._predict_outputs(X)
        if self._rounds_ties:
            return self.classes_[predicted_classes(probabilities)]
        return self.classes_[probabilities.argmax(axis=1)]

    @lazy_on_dask
    def predict_proba(self, X: TableLike) -> Floats:
        """Each row's probabilities, in the order of `classes_`."""
        return self._predict_outputs(X)

    @lazy_on_dask
    def predict_log_proba(self, X: TableLike) -> Floats:
        """The logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Regressor(RegressorMixin, Model):
    """A model that predicts values."""

    def _read_y(self, y: ArrayLike) -> Target:
        return Target.of_numbers(y, multi_output=get_tags(self).target_tags.multi_output)

    @lazy_on_dask
    def predict(self, X: TableLike) -> Floats:
        """Each row's value, or its values where there are several targets."""
        return flatten(self._predict_outputs(X))


def as_decision(raw: Floats) -> Floats:
    """Scores as scikit-learn returns them: for two classes, the second minus the first."""
    return raw[:, 1] - raw[:, 0] if raw.shape[1] == 2 else flatten(raw)
