"""`committee demo`: one tree against ensembles, on data that scikit-learn ships."""

from sklearn.datasets import load_breast_cancer

from committee.analysis.problem import Problem
from committee.cli.compare import ranking
from committee.cli.methods import Methods
from committee.cli.terminal import say, show_json, show_records


def run(as_json: bool) -> None:
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    problem = Problem(X, y.to_numpy(), y.drop_duplicates().sort_values().to_numpy())
    estimators = Methods(classifies=True).build(["tree", "bagging", "boosting", "stacking"])
    folds = problem.folds(5, seed=0)
    ranking(estimators, problem, folds[:1])  # loads the compiled code, which should not be timed
    records = ranking(estimators, problem, folds)
    if as_json:
        show_json({"rows": len(X), "scores": records})
        return
    say(f"Is a tumour benign? {len(X)} rows of the Wisconsin breast cancer data, in 5 folds.")
    say()
    show_records(records)
    say()
    say("Now your own table: committee fit FILE --target COLUMN --output model.committee")
