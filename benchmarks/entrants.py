"""Who runs in each race, with which settings. The first entrant is always ours."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, neighbors, pipeline, preprocessing, svm, tree

import committee


class Entrant(NamedTuple):
    name: str
    make: Callable
    form: str  # of the table that it is given; see `Case.parts`
    fits: bool = True  # False: it serves another's model, and only its predictions are timed


def pick(module, family, case):
    return getattr(module, family + ("Classifier" if case.n_classes else "Regressor"))


def ours(case, form, family, *members, **settings):
    if form == "numpy" and case.categorical and not members:
        settings["categorical_features"] = case.categorical
    make = pick(committee, family, case)
    return Entrant("committee", lambda: make(*members, random_state=0, **settings), form)


def lightgbm_entrants(case, threads, **settings):
    import lightgbm

    def make(wise):
        fixed = {f"force_{wise}_wise": True, "n_jobs": threads, "verbose": -1}
        fixed["n_estimators"] = case.rounds
        return lambda: pick(lightgbm, "LGBM", case)(**fixed, **settings)

    form = "pandas" if case.categorical else "numpy"
    return [Entrant(f"lightgbm by {wise}", make(wise), form) for wise in ("row", "col")]


def boosting(case, threads, form, leaves=31):
    import xgboost

    peers = lightgbm_entrants(case, threads, num_leaves=leaves)
    same_size = {"max_leaves": leaves, "max_depth": 0, "grow_policy": "lossguide"}
    same_size |= {"learning_rate": 0.1, "n_jobs": threads, "enable_categorical": True}
    same_size["n_estimators"] = case.rounds
    peers.append(Entrant("xgboost", lambda: pick(xgboost, "XGB", case)(**same_size), peers[0].form))
    if not case.is_sparse:
        few = [column for column in case.categorical if case.X.iloc[:, column].nunique() < 255]
        settings = {
            "max_leaf_nodes": leaves,
            "early_stopping": False,
            "max_iter": case.rounds,
            "categorical_features": few or None,
        }
        histogram = pick(ensemble, "HistGradientBoosting", case)
        peers.append(Entrant("scikit-learn", lambda: histogram(**settings), "numpy"))
        if not case.categorical:  # oneDAL reads no categories.
            peers.append(Entrant("onedal", lambda: OneDal(peers[0].make()), "numpy", fits=False))
        size = {"max_num_nodes": leaves, "max_depth": -1, "growing_strategy": "BEST_FIRST_GLOBAL"}
        size |= {"validation_ratio": 0.0, "early_stopping": "NONE", "min_examples": 20}
        if case.n_classes <= 2:  # With more it takes minutes to fit, and is slow to predict.
            make = partial(Ydf, "GradientBoostedTrees", case, threads, size)
            peers.append(Entrant("ydf", make, "pandas", fits=False))
    return [
        ours(
            case,
            form,
            "GradientBoosting",
            n_estimators=case.rounds,
            max_leaf_nodes=leaves,
            n_jobs=threads,
        ),
        *peers,
    ]


def forest(case, threads, form, family="RandomForest"):
    import sklearnex.ensemble

    settings = {"n_estimators": case.rounds, "n_jobs": threads, "random_state": 0}
    plain = "filled" if case.is_sparse else "numpy"
    peers = [Entrant("scikit-learn", lambda: pick(ensemble, family, case)(**settings), plain)]
    if not case.is_sparse:
        peers.append(
            Entrant("intelex", lambda: pick(sklearnex.ensemble, family, case)(**settings), "filled")
        )
    if not case.is_sparse and family == "RandomForest":
        size = {"max_depth": -1, "min_examples": 1, "compute_oob_performances": False}
        size["num_candidate_attributes"] = 0 if case.n_classes else -1
        peers.append(Entrant("ydf", lambda: Ydf(family, case, threads, size), "pandas"))
    return [ours(case, form, family, n_estimators=case.rounds, n_jobs=threads), *peers]


def adaboost(case, threads, form, depth=1):
    """Fifty stumps or small trees; for regression, R2 over trees of depth 3."""
    depth = depth if case.n_classes else 3
    member = None if depth == 1 else pick(committee, "DecisionTree", case)(max_depth=depth)
    theirs = pick(tree, "DecisionTree", case)(max_depth=depth)
    # scikit-learn calibrates nothing, so neither do we.
    settings = {"estimator": member, "probabilities": "raw"} if case.n_classes else {}
    return [
        ours(case, form, "AdaBoost", n_jobs=threads, **settings),
        Entrant(
            "scikit-learn",
            lambda: pick(ensemble, "AdaBoost", case)(theirs, random_state=0),
            "filled",
        ),
    ]


def logitboost(case, threads, form):
    if not case.n_classes:
        return []
    settings = {"n_estimators": case.rounds, "learning_rate": 0.2, "probabilities": "raw"}
    entrant = ours(case, form, "LogitBoost", n_jobs=threads, **settings)
    return [entrant, *lightgbm_entrants(case, threads, num_leaves=2, learning_rate=0.2)]


def bagging(case, threads, form):
    settings = {"n_estimators": 10, "n_jobs": threads}
    theirs = pick(ensemble, "Bagging", case)
    return [
        ours(case, form, "Bagging", **settings),
        Entrant("scikit-learn", lambda: theirs(random_state=0, **settings), "numpy"),
    ]


def linear(case):
    model = linear_model.LogisticRegression() if case.n_classes else linear_model.Ridge()
    return pipeline.make_pipeline(preprocessing.StandardScaler(with_mean=not case.is_sparse), model)


def foreign_members(case):
    """scikit-learn's estimators, by name."""
    scaler = preprocessing.StandardScaler(with_mean=not case.is_sparse)
    return {
        "linear": linear(case),
        "tree": pick(tree, "DecisionTree", case)(min_samples_leaf=5),
        "neighbours": pick(neighbors, "KNeighbors", case)(),
        "svm": pipeline.make_pipeline(scaler, svm.SVC() if case.n_classes else svm.SVR()),
        "liblinear": svm.LinearSVC() if case.n_classes else svm.LinearSVR(),
    }


def foreign(case, threads, _, family="Bagging", member="linear"):
    """Twenty members of one kind; or, in a vote or a stack, one each of three kinds."""
    members, settings = foreign_members(case), {"n_jobs": threads}
    if family in ("Voting", "Stacking"):
        given = [(name, members[name]) for name in ("linear", "tree", "neighbours")]
        settings |= {"voting": "soft"} if family == "Voting" and case.n_classes else {}
    else:
        given = members[member]
        settings = {"n_estimators": 20} | (settings if family == "Bagging" else {})
    theirs = pick(ensemble, family, case)
    seed = {"random_state": 0} if "n_estimators" in settings else {}
    return [
        ours(case, "filled", family, given, **settings),
        Entrant("scikit-learn", lambda: theirs(given, **seed, **settings), "filled"),
    ]


def stacking(case, threads, _):
    def members(module, booster):
        forest = pick(module, "RandomForest", case)(random_state=0)
        return [("forest", forest), ("booster", booster), ("linear", linear(case))]

    our_members = members(committee, pick(committee, "GradientBoosting", case)(n_estimators=100))
    booster = pick(ensemble, "HistGradientBoosting", case)(early_stopping=False)
    theirs = pick(ensemble, "Stacking", case)
    return [
        ours(case, "filled", "Stacking", our_members, n_jobs=threads),
        Entrant(
            "scikit-learn", lambda: theirs(members(ensemble, booster), n_jobs=threads), "filled"
        ),
    ]


RACES = {
    "boosting": boosting,
    "boosting-2": lambda *given: boosting(*given, leaves=2),
    "boosting-255": lambda *given: boosting(*given, leaves=255),
    "forest": forest,
    "extra-trees": lambda *given: forest(*given, family="ExtraTrees"),
    "adaboost": adaboost,
    "adaboost-3": lambda *given: adaboost(*given, depth=3),
    "logitboost": logitboost,
    "bagging": bagging,
    "foreign": foreign,
    **{
        f"foreign-{name}": partial(foreign, member=name)
        for name in ("tree", "neighbours", "svm", "liblinear")
    },
    **{
        f"foreign-{family.lower()}": partial(foreign, family=family, member="tree")
        for family in ("AdaBoost", "Voting", "Stacking")
    },
    "stacking": stacking,
}


class OneDal:
    """A LightGBM model, served by oneDAL's model builder."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y, sample_weight=None):
        from daal4py.mb import convert_model

        return convert_model(self.model.fit(X, y, sample_weight=sample_weight))


class Ydf:
    """YDF behind scikit-learn's method names."""

    def __init__(self, family, case, threads, settings):
        import ydf

        self.threads, self.n_classes = threads, case.n_classes
        task = ydf.Task.CLASSIFICATION if case.n_classes else ydf.Task.REGRESSION
        weights = None if case.weight is None else "weight"
        fixed = {"label": "y", "task": task, "weights": weights, "num_trees": case.rounds}
        fixed |= {"num_threads": threads, "discretize_numerical_columns": True}
        self.learner = getattr(ydf, f"{family}Learner")(**fixed, **settings)
        self.columns = {}

    def _columns(self, X):
        """Converted once: the text that YDF wants for categories is slow to make."""
        if id(X) not in self.columns:
            self.columns[id(X)] = (
                X,
                {
                    name: column.astype(str).fillna("").to_numpy("S")
                    if column.dtype == "category"
                    else column.to_numpy(np.float32)
                    for name, column in X.items()
                },
            )
            if len(X) == 1:  # Single rows are timed from a frame, as for the other entrants.
                self.columns[id(X)] = X, pd.DataFrame(self.columns[id(X)][1])
        return self.columns[id(X)][1]

    def fit(self, X, y, sample_weight=None):
        extra = {"y": y} if sample_weight is None else {"y": y, "weight": sample_weight}
        self.model = self.learner.train(self._columns(X) | extra, verbose=0)
        return self

    def predict(self, X):
        return self.model.predict(self._columns(X), num_threads=self.threads)

    def predict_proba(self, X):
        shares = self.predict(X)
        shares = np.column_stack([1 - shares, shares]) if shares.ndim == 1 else shares
        return shares[:, np.argsort([int(label) for label in self.model.label_classes()])]
