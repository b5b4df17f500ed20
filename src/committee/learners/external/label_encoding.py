"""A classifier whose classes are numbered for it, because it takes only 0, 1, 2 and so on."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from committee.data.types import Labels, TableLike
from committee.engine.runtime.arrays import Floats


class LabelEncodedClassifier(ClassifierMixin, BaseEstimator):
    """It holds an XGBoost member whose draw or fold lacks a class. It fits `estimator` in place."""

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def fit(self, X: TableLike, y: Labels, **fit_params: object) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.estimator.fit(X, codes, **fit_params)
        return self

    def predict(self, X: TableLike) -> Labels:
        return self.classes_[self.estimator.predict(X)]

    def predict_proba(self, X: TableLike) -> Floats:
        return self.estimator.predict_proba(X)

    @property
    def feature_importances_(self) -> Floats:
        return self.estimator.feature_importances_
