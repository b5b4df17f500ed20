"""The public transformer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from committee.core.base import Model
from committee.core.monotonic import monotonic_signs
from committee.core.parameters import check_choice, check_number, draw_seeds
from committee.core.view import FirstStep, HasMembers
from committee.data.containers import distinct_names
from committee.data.dataset import Dataset
from committee.data.fingerprint import Fingerprint
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import (
    CategoricalFeatures,
    ColumnKinds,
    Container,
    Labels,
    MonotonicConstraints,
    RandomStateLike,
    TableLike,
)
from committee.derived.derivation import Derivation, fit_derivation
from committee.derived.formulas import Arithmetic, Formula
from committee.derived.screen import screen
from committee.engine.runtime.arrays import Floats

MISSING_CODE = -1  # It stands for a missing or new category, since many estimators refuse NaN.
MAX_FEATURES = 100
_MAX_DERIVED_VALUES = 50_000_000
_MAX_INTEGER_CLASSES = 20


def default_max_features(n_rows: int, n_features: int) -> int:
    """A very long table gets fewer, so that it grows to no more than twice its size."""
    return min(MAX_FEATURES, max(n_features, _MAX_DERIVED_VALUES // n_rows))


class DerivedFeatures(TransformerMixin, Model, FirstStep):
    """Adds the target means, counts, sums, differences, products and ratios that prove useful.

    A quick booster is fitted out of fold, and a candidate is kept if it explains more of the
    residuals than noise could. A table with no such candidate, or with under 100 rows, gains none.

    `fit_transform` takes each row's statistics from the other folds, so use it, or a pipeline, for
    the rows that the next model learns from. `transform` is for new rows.

    The result has X's own features first. It is a pandas frame if X has column names or
    categories, which become categorical columns of integer codes, with -1 for a missing or new
    one. Otherwise it is an array, or a sparse matrix if X is one.

    Parameters
    ----------
    max_features : int or None, default=None
        The limit on derived features. None means 100, or fewer above 500,000 rows.
    target_type : {"auto", "classification", "regression"}, default="auto"
        "auto" takes y for classes if it is not numeric, or is integers with at most 20 values.
    monotonic_cst : dict, array of -1, 0 and 1, or None, default=None
        The constraints of the next model. Nothing is derived from a constrained column.
    categorical_features, column_kinds : as in `GradientBoostingClassifier`
    n_jobs : int or None, default=None
        The number of threads, which does not change the result.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    derived_names_ : array of str
        The names of the derived features, in the order in which they were chosen.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.lognormal(size=(2000, 3)), columns=["debt", "assets", "staff"])
    >>> y = X["debt"] > X["assets"]
    >>> "debt / assets" in DerivedFeatures(random_state=0).fit_transform(X, y)
    True
    """

    derivation_: Derivation
    fingerprints_: tuple[Fingerprint, ...]

    def __init__(
        self,
        *,
        max_features: int | None = None,
        target_type: str = "auto",
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        column_kinds: ColumnKinds = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
    ) -> None:
        self.max_features = max_features
        self.target_type = target_type
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.column_kinds = column_kinds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: TableLike,
        y: ArrayLike | Target,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose the features, and learn their statistics."""
        self._fit(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self,
        X: TableLike,
        y: ArrayLike | Target,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Container:
        """Fit, and give these rows statistics to which no row of their own group has added."""
        return self._widen(*self._fit(X, y, sample_weight, groups))

    def transform(self, X: TableLike) -> Container:
        """X's features and the derived ones, with the statistics of all the training rows."""
        table = self._table(X)
        return self._widen(table, self._predict_outputs(table))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Labels:
        """The names of X's own features, and then such as "debt / assets"."""
        self._check_fitted()
        schema = self.schema_
        if input_features is not None:
            names = tuple(map(str, np.asarray(input_features, object).tolist()))
            if schema.names and names != schema.names:
                raise ValueError("input_features is not equal to feature_names_in_.")
            if len(names) != schema.n_columns:
                raise ValueError(
                    "input_features should have length equal to number of features "
                    f"({schema.n_columns}), got {len(names)}."
                )
            schema = replace(schema, names=names)
        own = schema.feature_names
        derived = (
            formula.name(own)
            if isinstance(formula, Arithmetic)
            else formula.name(own, self.derivation_.output_names)
            for formula in self.derivation_.formulas
        )
        return np.array(distinct_names([*own, *derived]), object)

    @property
    def derived_names_(self) -> Labels:
        return self.get_feature_names_out()[self.schema_.n_features :]

    def _fit(
        self,
        X: TableLike,
        y: ArrayLike | Target,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> tuple[Table, Floats]:
        """The training table, and its derived features out of fold."""
        check_number("max_features", self.max_features, 0, integer=True, optional=True)
        check_choice("target_type", self.target_type, ("auto", "classification", "regression"))
        data = self._start_fit(X, y, sample_weight, groups)
        schema = data.table.schema
        if not schema.n_columns:
            raise ValueError("DerivedFeatures needs X to be a table of rows and columns.")
        self.fingerprints_ = _fingerprints(data, y)
        signs = monotonic_signs(self.monotonic_cst, schema)
        is_constrained = np.isin(schema.sources, np.flatnonzero(signs))
        max_features = self.max_features
        if max_features is None:
            max_features = default_max_features(data.n_rows, schema.n_features)
        seed = int(draw_seeds(self.random_state, 1)[0])
        # The scores of texts come last. They have learned from y, and are not combined.
        allowed = np.flatnonzero(~is_constrained[: schema.n_columns + len(schema.parts)])
        formulas = screen(data, allowed, max_features, seed, self._n_threads())
        return data.table, self._learn_statistics(formulas, data)

    def _learn_statistics(self, formulas: Sequence[Formula], data: Dataset) -> Floats:
        """Set `derivation_`, and give the derived features of these rows out of fold."""
        # The screen's folds would favour the features that were lucky on them.
        seed = int(draw_seeds(self.random_state, 2)[1])
        self.derivation_, derived = fit_derivation(formulas, data, seed, self._n_threads())
        return derived.T

    def _predict_outputs(self, X: TableLike) -> Floats:
        """The derived features alone."""
        return self.derivation_.compute(self._table(X).numbers, self._n_threads()).T

    def _widen(self, table: Table, derived: Floats) -> Container:
        """The table's own features followed by the derived ones."""
        numbers = table.numbers
        if not isinstance(numbers, np.ndarray):
            return sparse.hstack([numbers, type(numbers)(derived)], "csr", np.float64)
        schema = self.schema_
        values = np.empty((table.n_rows, schema.n_features + derived.shape[1]), order="F")
        values[:, : schema.n_features] = numbers
        values[:, schema.n_features :] = derived
        if not (schema.names or schema.codes):
            return values
        index = table.source.index if isinstance(table.source, pd.DataFrame) else None
        frame = pd.DataFrame(values, index, self.get_feature_names_out(), copy=False)
        for position, codes in schema.codes.items():
            labels = np.nan_to_num(values[:, position], nan=MISSING_CODE).astype(np.intp)
            categories = pd.RangeIndex(MISSING_CODE, len(codes))
            frame.isetitem(position, pd.Categorical.from_codes(labels - MISSING_CODE, categories))
        return frame

    def _read_y(self, y: ArrayLike) -> Target:
        is_classification = self.target_type == "classification"
        if self.target_type == "auto":
            is_classification = _holds_labels(y)
        return Target.of_labels(y) if is_classification else Target.of_numbers(y, multi_output=True)

    def _followed_by(self, estimator: BaseEstimator) -> HasMembers:
        from committee.derived.estimators import join  # That module imports this one.

        return join(self, estimator)

    def __sklearn_is_fitted__(self) -> bool:
        return "derivation_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _holds_labels(y: ArrayLike) -> bool:
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return True
    values = np.asarray(y)
    if values.ndim > 1 and values.shape[1] > 1:
        return False
    kind = pd.api.types.infer_dtype(values.ravel())
    if kind == "integer":
        return len(pd.unique(values.ravel())) <= _MAX_INTEGER_CLASSES
    return kind not in ("floating", "mixed-integer-float", "decimal")


def _fingerprints(data: Dataset, y: ArrayLike | Target) -> tuple[Fingerprint, ...]:
    """One for each way to read y, since the next model may classify or regress on whole numbers."""
    targets = [data.target]
    if not isinstance(y, Target) and data.target.values.size == data.n_rows:
        with suppress(TypeError, ValueError):
            read = Target.of_numbers if data.task.is_classification else Target.of_labels
            targets.append(read(np.ravel(y)))
    return tuple(Fingerprint.of(replace(data, target=target)) for target in targets)
