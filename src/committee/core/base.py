"""What every estimator shares: reading its input, and predicting from members and a rule.

A subclass's `fit` calls `_start_fit`, then sets `members_` and `rule_`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from committee.core.lazy_prediction import lazy_on_dask
from committee.data.containers import as_container
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.weights import check_weights, weigh_classes
from committee.engine.runtime.arrays import Floats
from committee.parallel.budget import count_threads


def reads_tables(estimator: Any) -> bool:
    """Whether it takes a `Table` as X, and so shares our encoding. A user's subclass may not."""
    return isinstance(estimator, Model) and type(estimator).__module__.startswith("committee.")


class Model(BaseEstimator):
    """Members and the rule that combines them."""

    members_: Any  # protocol.Members
    rule_: Any  # rules.Rule
    schema_: Schema

    @property
    def estimators_(self) -> Any:
        """The fitted members, as a sequence of estimators."""
        self._check_fitted()
        return self.members_

    def __sklearn_is_fitted__(self) -> bool:
        return "rule_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        """Our trees take gaps and sparse input; an ensemble takes what all its members take."""
        tags = super().__sklearn_tags__()
        inputs = [get_tags(template).input_tags for template in self._templates()]
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        return tags

    def _templates(self) -> list[Any]:
        """The estimators that the user gave as members."""
        estimator = getattr(self, "estimator", None)
        return [estimator] if hasattr(estimator, "__sklearn_tags__") else []

    def _encodes(self) -> bool:
        """Whether a member reads our numbers. If none does, no levels need recording."""
        templates = self._templates()
        ours = [each for each in templates if isinstance(each, Model)]
        return not templates or any(each._encodes() for each in ours)

    def _categorical_features(self) -> Any:
        """The estimator's own setting or, where that is the default, its member's."""
        setting = getattr(self, "categorical_features", "from_dtype")
        member: Any = getattr(self, "estimator", None)
        is_inherited = _is_default(setting) and isinstance(member, Model)
        return member._categorical_features() if is_inherited else setting

    def _schema_of(self, X: Any) -> Schema:
        setting = self._categorical_features()
        if not self._encodes() and _is_default(setting):
            return Schema.layout_of(X)
        return Schema.of(X, setting)

    def _start_fit(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> tuple[Table, Target, Floats | None]:
        """Read the training data, and record its columns and classes.

        An earlier fit is forgotten, unless `warm_start` continues it under the same schema. The
        weights include `class_weight`, except "balanced_subsample", which belongs to each draw.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        is_warm = getattr(self, "warm_start", False) and self.__sklearn_is_fitted__()
        table = self._table(X) if is_warm else self._first_table(X)
        target = self._target(y)
        if len(target.values) != table.n_rows:
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"X has {table.n_rows} rows and y has {len(target.values)}."
            )
        weight = check_weights(sample_weight, table.n_rows)
        class_weight = getattr(self, "class_weight", None)
        if not (isinstance(class_weight, str) and class_weight == "balanced_subsample"):
            weight = weigh_classes(class_weight, target, weight)
        if is_warm:
            self._check_same_target(target)
        else:
            self._record(table.schema, target)
        return table, target, weight

    def _first_table(self, X: Any) -> Table:
        if isinstance(X, Table) and _is_default(self._categorical_features()):
            return X
        X = X.source if isinstance(X, Table) else as_container(X)
        return Table(self._schema_of(X), X)

    def _target(self, y: Any) -> Target:
        if isinstance(y, Target):
            return y
        if isinstance(self, ClassifierMixin):
            return Target.of_labels(y)
        return Target.of_numbers(y, several=get_tags(self).target_tags.multi_output)

    def _record(self, schema: Schema, target: Target) -> None:
        # Old members must not outlive their schema, even if this fit fails.
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self.schema_ = schema
        if schema.n_columns:
            self.n_features_in_ = schema.n_columns
        if schema.names:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        self.n_outputs_ = target.n_outputs if target.classes is None else 1
        if target.classes is not None:
            self.classes_, self.n_classes_ = target.classes, target.n_outputs

    def _check_same_target(self, target: Target) -> None:
        if target.classes is None:
            is_same = target.n_outputs == self.n_outputs_
        else:
            is_same = np.array_equal(target.classes, self.classes_)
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

    def _table(self, X: Any) -> Table:
        """X, read as the training table was."""
        self._check_fitted()
        if isinstance(X, Table):
            if X.schema is self.schema_ or X.schema == self.schema_:
                return X
            X = X.source
        return Table(self.schema_, X, type(self).__name__)

    def _n_threads(self) -> int:
        return count_threads(getattr(self, "n_jobs", None))

    def _combine(self, X: Any) -> Floats:
        table = self._table(X)
        return self.rule_.predict(self.members_, table, self._n_threads())


def _is_default(categorical_features: Any) -> bool:
    return isinstance(categorical_features, str) and categorical_features == "from_dtype"


def flatten(columns: Floats) -> Floats:
    """A single column as a vector, as scikit-learn returns it."""
    return columns[:, 0] if columns.shape[1] == 1 else columns


class Classifier(ClassifierMixin, Model):
    """A model whose rule gives probabilities."""

    @lazy_on_dask
    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest label of each row; the first of `classes_` wins a tie."""
        likeliest = self._combine(X).argmax(axis=1)
        return self.classes_[likeliest]

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities, in the order of `classes_`."""
        return self._combine(X)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Regressor(RegressorMixin, Model):
    """A model whose rule gives values."""

    @lazy_on_dask
    def predict(self, X: Any) -> Floats:
        """Each row's value, or its values where there are several targets."""
        return flatten(self._combine(X))


class BoostedClassifier(Classifier):
    """A classifier whose `WeightedSum` grew round by round."""

    @lazy_on_dask
    def decision_function(self, X: Any) -> Floats:
        """Scores before the link: one a class, or for two classes the second's lead."""
        table = self._table(X)
        return as_decision(self.rule_.raw(self.members_, table, self._n_threads()))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """`decision_function` after each round."""
        table = self._table(X)
        return map(as_decision, self.rule_.staged_raw(self.members_, table))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """`predict_proba` after each round."""
        table = self._table(X)
        return self.rule_.staged(self.members_, table)

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        return (self.classes_[each.argmax(axis=1)] for each in self.staged_predict_proba(X))


def as_decision(raw: Floats) -> Floats:
    """Scores as scikit-learn returns them: for two classes, the second's lead alone."""
    return raw[:, 1] - raw[:, 0] if raw.shape[1] == 2 else flatten(raw)


class BoostedRegressor(Regressor):
    """A regressor whose rule grew round by round."""

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """`predict` after each round."""
        table = self._table(X)
        return map(flatten, self.rule_.staged(self.members_, table))
