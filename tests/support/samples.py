"""Small models of every kind, by task and name, fitted on the sample table."""

from dataclasses import dataclass
from functools import cached_property

from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from support.estimators import build
from support.tables import TASKS, sample_table


@dataclass(frozen=True)
class Sample:
    """An estimator, its task, and the input that it takes."""

    task: str
    name: str
    estimator: BaseEstimator
    numeric: bool  # It has a member that takes neither strings nor missing values.

    def __str__(self):
        return f"{self.task}-{self.name}"

    def table(self, n_rows=200, *, seed=0):
        """Return an X and y that the model takes. By default they are its training data."""
        return sample_table(self.task, n_rows, seed=seed, numeric=self.numeric)

    @cached_property
    def model(self):
        """The fitted model. Tests share it, so they must not change it."""
        return clone(self.estimator).fit(*self.table())


def _samples(task):
    is_regression = task == "regression"

    def new(family, **parameters):
        return build(family + ("Regressor" if is_regression else "Classifier"), **parameters)

    # This external member selects two complete numeric columns by name, so it takes any table.
    linear = make_pipeline(
        make_column_transformer(("passthrough", ["a", "noise"])),
        LinearRegression() if is_regression else LogisticRegression(),
    )
    forest = new("RandomForest", n_estimators=12)
    boosting = new("GradientBoosting", n_estimators=12, learning_rate=0.1, min_samples_leaf=20)
    members = [("tree", new("DecisionTree")), ("forest", forest), ("linear", linear)]
    small_boosting = clone(boosting).set_params(n_estimators=4)
    trees = [
        ("forest", new("RandomForest", n_estimators=4, max_depth=4)),
        ("boosting", small_boosting),
    ]
    with_bayes = [*trees, ("bayes", GaussianNB())]
    vote = new("Voting", estimators=members, weights=[1, 2, 4])
    # Of these, the selection keeps at least two members in every task.
    stages = {"boosting": 1, "extra trees": 1, "gaussian kernel": 1}

    any_input = {
        "tree": new("DecisionTree"),
        "forest": forest,
        "bagged linear": new("Bagging", estimator=linear, n_estimators=4),
        "subspaces": new("Bagging", n_estimators=8, max_features=3),
        "adaboost": new("AdaBoost", n_estimators=8),
        "boosting": boosting,
        "vote": vote,
        "stack": new("Stacking", estimators=members),
        "nested": new(
            "Stacking", estimators=[("vote", vote), ("boosting", boosting)], cv=2, refit=False
        ),
        "automatic": new("Committee", recipe={"stages": stages}),
    }
    numeric_input = {}
    if is_regression:
        any_input |= {
            "extra trees": new("ExtraTrees"),
            "bagged boosting": new(
                "Bagging", estimator=small_boosting, n_estimators=3, max_features=3
            ),
            "vote of trees": new("Voting", estimators=trees, weights=[1, 3]),
            "stack of trees": new("Stacking", estimators=trees, refit=False),
        }
        numeric_input["bagged neighbours"] = new(
            "Bagging", estimator=KNeighborsRegressor(), n_estimators=3, max_features=3
        )
    else:
        any_input |= {
            "logitboost": new("LogitBoost"),
            "hard vote": new("Voting", estimators=members, voting="hard"),
            "hard bagging": new("Bagging", n_estimators=8, voting="hard"),
            "hard stack": new(
                "Stacking", estimators=members, final_estimator=RidgeClassifier(), cv=2
            ),
        }
    if task == "binary":
        any_input["stump"] = new("DecisionStump")
        numeric_input |= {
            "vote with bayes": new("Voting", estimators=with_bayes),
            "passthrough": new(
                "Stacking",
                estimators=with_bayes,
                final_estimator=LogisticRegression(),
                passthrough=True,
            ),
        }
    if task == "multiclass":
        numeric_input["stack with svm"] = new("Stacking", estimators=[*with_bayes, ("svm", SVC())])

    for name, estimator in any_input.items():
        yield Sample(task, name, estimator, numeric=False)
    for name, estimator in numeric_input.items():
        yield Sample(task, name, estimator, numeric=True)


SAMPLES = {(sample.task, sample.name): sample for task in TASKS for sample in _samples(task)}


def _select(names_by_task):
    return [SAMPLES[task, name] for task, names in names_by_task.items() for name in names]


# Each way to hold and combine members occurs here, for tests of predictions and explanations.
EACH_STRUCTURE = _select(
    {
        "binary": [
            "stump",
            "hard bagging",
            "adaboost",
            "boosting",
            "vote with bayes",
            "passthrough",
        ],
        "multiclass": [
            "forest",
            "adaboost",
            "logitboost",
            "boosting",
            "hard vote",
            "stack with svm",
        ],
        "regression": [
            *("tree", "extra trees", "subspaces", "bagged neighbours", "bagged boosting"),
            *("adaboost", "boosting", "vote of trees", "stack of trees", "stack"),
        ],
    }
)

_COMMON = [
    *("tree", "forest", "bagged linear", "subspaces", "adaboost", "boosting"),
    *("vote", "stack", "nested", "automatic"),
]
_CLASSIFIERS = [*_COMMON, "logitboost", "hard vote", "hard bagging", "hard stack"]
# Each method occurs here with every task that it serves, for tests of scores and diagnostics.
EACH_TASK = _select({"binary": _CLASSIFIERS, "multiclass": _CLASSIFIERS, "regression": _COMMON})


def fitted(task, name):
    """Return a sample's fitted model. Tests share it, so they must not change it."""
    return SAMPLES[task, name].model


def unfitted(task, name):
    """Return a new copy of a sample's estimator."""
    return clone(SAMPLES[task, name].estimator)
