"""Spare scikit-learn's own estimators from checking one table again for each member.

Those checks take longer than a small member's prediction, above all on a data frame. A subclass
may read its input in any way, so only the very classes that are listed here get a shortcut.
"""

import sys

import numpy as np
from sklearn.base import BaseEstimator

from committee.data.containers import is_frame
from committee.data.encoders.base import ORDERED_KINDS
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.types import DataFrame, TableLike
from committee.engine.runtime.arrays import Floats32

# The public estimators that turn a data frame into an array, and have no use for its names.
# fmt: off
ARRAY_ESTIMATORS = {
    "sklearn.decomposition": {
        "DictionaryLearning", "FactorAnalysis", "FastICA", "IncrementalPCA", "KernelPCA",
        "LatentDirichletAllocation", "MiniBatchDictionaryLearning", "MiniBatchNMF",
        "MiniBatchSparsePCA", "NMF", "PCA", "SparseCoder", "SparsePCA", "TruncatedSVD",
    },
    "sklearn.discriminant_analysis": {
        "LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis",
    },
    "sklearn.gaussian_process": {"GaussianProcessClassifier", "GaussianProcessRegressor"},
    "sklearn.linear_model": {
        "ARDRegression", "BayesianRidge", "ElasticNet", "ElasticNetCV", "GammaRegressor",
        "HuberRegressor", "Lars", "LarsCV", "Lasso", "LassoCV", "LassoLars", "LassoLarsCV",
        "LassoLarsIC", "LinearRegression", "LogisticRegression", "LogisticRegressionCV",
        "MultiTaskElasticNet", "MultiTaskElasticNetCV", "MultiTaskLasso", "MultiTaskLassoCV",
        "OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV", "PassiveAggressiveClassifier",
        "PassiveAggressiveRegressor", "Perceptron", "PoissonRegressor", "QuantileRegressor",
        "RANSACRegressor", "Ridge", "RidgeCV", "RidgeClassifier", "RidgeClassifierCV",
        "SGDClassifier", "SGDRegressor", "TheilSenRegressor", "TweedieRegressor",
    },
    "sklearn.naive_bayes": {
        "BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB",
    },
    "sklearn.neighbors": {
        "KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer", "NearestCentroid",
        "NeighborhoodComponentsAnalysis", "RadiusNeighborsClassifier", "RadiusNeighborsRegressor",
        "RadiusNeighborsTransformer",
    },
    "sklearn.neural_network": {"BernoulliRBM", "MLPClassifier", "MLPRegressor"},
    "sklearn.preprocessing": {"MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler"},
    "sklearn.svm": {"LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "SVC", "SVR"},
    "sklearn.tree": {
        "DecisionTreeClassifier", "DecisionTreeRegressor", "ExtraTreeClassifier",
        "ExtraTreeRegressor",
    },
}
# fmt: on
_MODULE_OF = {name: module for module, names in ARRAY_ESTIMATORS.items() for name in names}


def _is_exported_by(module: str, estimator: BaseEstimator) -> bool:
    """Whether the estimator's own class is one that this public module offers.

    This imports nothing, which would be slow. Whoever made such an estimator imported the module.
    """
    estimator_class = type(estimator)
    return getattr(sys.modules.get(module), estimator_class.__name__, None) is estimator_class


def _ignores_names(estimator: BaseEstimator) -> bool:
    """Whether the estimator does with an array just what it does with a frame of numbers."""
    name = type(estimator).__name__
    if name == "Pipeline" and _is_exported_by("sklearn.pipeline", estimator):
        return all(_ignores_names(step) for _, step in estimator.steps)
    is_listed = name in _MODULE_OF and _is_exported_by(_MODULE_OF[name], estimator)
    return is_listed and _can_share_array(estimator)


def _can_share_array(estimator: BaseEstimator) -> bool:
    """Whether it has no categorical columns, and does not write to the array that members share."""
    copies = getattr(estimator, "copy", True) and getattr(estimator, "copy_X", True)
    return copies and getattr(estimator, "categorical_features", None) is None


def can_fit_on_array(estimator: BaseEstimator, table: Table) -> bool:
    """Whether the table is a frame of numbers that the estimator would only turn into an array."""
    if not _ignores_names(estimator):
        return False
    frame = table.source
    if not is_frame(frame) or not _is_numeric(table.schema) or not _is_numeric(Schema.of(frame)):
        return False
    # We hold booleans and small integers as float32, in which a member would then compute.
    return table.main_numbers.dtype == np.float64 or _is_all_float32(frame)


def _is_numeric(schema: Schema) -> bool:
    return all(encoder.kind in ORDERED_KINDS for encoder in schema.encoded.values())


def _is_all_float32(frame: DataFrame) -> bool:
    return all(str(dtype).lower() == "float32" for dtype in frame.dtypes)


def was_fitted_on_array(member: BaseEstimator, table: Table) -> bool:
    """Whether a fitted member expects an array, although the table has named columns."""
    return (
        table.schema.names is not None
        and _is_numeric(table.schema)
        and _ignores_names(member)
        and not hasattr(member, "feature_names_in_")
    )


def checked_for_tree(member: BaseEstimator, X: TableLike) -> Floats32 | None:
    """X as a scikit-learn tree takes it with `check_input=False`.

    None if the member is no such tree, or if X needs the tree's own checks.
    """
    is_tree = type(member).__name__ in ARRAY_ESTIMATORS["sklearn.tree"]
    if type(X) is not np.ndarray or not is_tree or not _is_exported_by("sklearn.tree", member):
        return None
    if X.ndim != 2 or X.dtype.kind != "f" or not X.size or not _can_share_array(member):
        return None
    with np.errstate(all="ignore"):
        X32 = X.astype(np.float32, copy=False)
        return X32 if np.isfinite(X32.sum()) else None
