"""A stack of an SVM, a logistic regression and a tree against each alone, by cross-validation."""

import pandas as pd
from classics import options, panels, read, show
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from committee import DecisionTreeClassifier, StackingClassifier
from committee.learners.dense.linear import LinearInput
from committee.reporting.plots import BLUE, GREEN, GREY, ORANGE, framed, legend

given = options(__doc__, "+", folds=5, repeats=3)
stack = StackingClassifier(
    [
        ("SVM", make_pipeline(LinearInput(), SVC())),
        ("logistic", make_pipeline(LinearInput(), LogisticRegression(max_iter=1000))),
        ("tree", DecisionTreeClassifier(min_samples_leaf=5)),
    ]
)


def errors(X, y):
    folds = RepeatedKFold(n_splits=given.folds, n_repeats=given.repeats, random_state=0)
    for train, test in folds.split(X):
        models = stack.fit(X.iloc[train], y[train]).named_estimators_ | {"stack": stack}
        yield {name: 1 - each.score(X.iloc[test], y[test]) for name, each in models.items()}


found = {path.stem: pd.DataFrame(errors(*read(path, given.target))) for path in given.tables}
table = 100 * pd.DataFrame({name: each.mean() for name, each in found.items()}).T
show(table)

figure, ax = panels(1)
for name, colour, marker in zip(table, (ORANGE, GREEN, GREY, BLUE), "oooD", strict=True):
    ax.scatter(table[name], range(len(table)), color=colour, marker=marker, label=name, alpha=0.85)
ax.set_yticks(range(len(table)), table.index, parse_math=False)
legend(framed(ax, "error, %", "")).invert_yaxis()
figure.savefig(given.figure)
