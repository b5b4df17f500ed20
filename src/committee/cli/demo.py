"""`committee demo`: one tree against ensembles, on data that scikit-learn ships."""

from sklearn.datasets import load_breast_cancer

from committee.cli.methods import MethodFactory
from committee.cli.score_table import rank_methods
from committee.cli.terminal import echo, show_json, show_records
from committee.core.splitters import make_folds
from committee.data.dataset import Dataset
from committee.data.table import Table
from committee.data.targets import Target

_N_FOLDS = 5


def run(as_json: bool) -> None:
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    data = Dataset(Table.unshared(X), Target.of_labels(y))
    estimators = MethodFactory(is_classification=True).build(
        ["tree", "bagging", "boosting", "stacking"]
    )
    folds = make_folds(_N_FOLDS, data, seed=0)
    # A first run loads the compiled code, which should not be timed.
    rank_methods(estimators, data, folds[:1])
    records = rank_methods(estimators, data, folds)
    if as_json:
        show_json({"rows": len(X), "scores": records})
        return
    echo(
        f"Is a tumour benign? {len(X)} rows of the Wisconsin breast cancer data, "
        f"in {_N_FOLDS} folds."
    )
    echo()
    show_records(records)
    echo()
    echo("Now your own table: committee fit FILE --target COLUMN --output model.committee")
