"""`committee demo`: one tree against ensembles, on data that scikit-learn ships."""

from sklearn.datasets import load_breast_cancer

from committee.cli.compare import ranking
from committee.cli.methods import Methods
from committee.cli.terminal import say, show_json, show_records
from committee.core.splitters import make_folds
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target


def run(as_json: bool) -> None:
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    data = Dataset(Table.unshared(X), Target.of_labels(y))
    estimators = Methods(classifies=True).build(["tree", "bagging", "boosting", "stacking"])
    folds = make_folds(5, data, seed=0)
    ranking(estimators, data, folds[:1])  # loads the compiled code, which should not be timed
    records = ranking(estimators, data, folds)
    if as_json:
        show_json({"rows": len(X), "scores": records})
        return
    say(f"Is a tumour benign? {len(X)} rows of the Wisconsin breast cancer data, in 5 folds.")
    say()
    show_records(records)
    say()
    say("Now your own table: committee fit FILE --target COLUMN --output model.committee")
