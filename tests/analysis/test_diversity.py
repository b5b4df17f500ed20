import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import cohen_kappa_score, confusion_matrix
from support.samples import EACH_TASK, fitted
from support.tables import sample_table

from committee import BaggingClassifier
from committee.analysis import diversity, error_curve


@pytest.mark.parametrize("name", ["forest", "adaboost", "stack"])
def test_measures_of_labels_match_their_definitions(name):
    model, (X, y) = fitted("multiclass", name), sample_table("multiclass", seed=1)
    weight = np.arange(len(y)) % 3
    first, second = (model.estimators_[index].predict(X) for index in (0, 2))
    (d, c), (b, a) = confusion_matrix(
        first == y, second == y, sample_weight=weight, normalize="all"
    )
    assert diversity(model, X, y, sample_weight=weight).iloc[1].to_dict() == pytest.approx(
        {
            "error": d + (b + c) / 2,
            "disagreement": b + c,
            "double_fault": d,
            "q": (a * d - b * c) / (a * d + b * c),
            "kappa": cohen_kappa_score(first, second, sample_weight=weight),
        }
    )


def test_measures_of_values_match_their_definitions():
    model, (X, y) = fitted("regression", "vote"), sample_table("regression", seed=1)
    tree, _, line = (each.predict(X) - y for each in model.estimators_)
    pair = diversity(model, X, y).loc["tree", "linear"]
    assert pair["correlation"] == pytest.approx(np.corrcoef(tree, line)[0, 1])
    assert pair["disagreement"] == pytest.approx(np.mean((tree - line) ** 2) ** 0.5)


def test_a_gradient_step_votes_for_the_class_that_it_favours():
    model, (X, y) = fitted("multiclass", "boosting"), sample_table("multiclass", seed=1)
    steps = np.array([each.predict(X) for each in model.estimators_[:6]])
    expected = cohen_kappa_score(steps[:3].argmax(axis=0), steps[3:].argmax(axis=0))
    assert diversity(model, X, y)["kappa"].iloc[0] == pytest.approx(expected)


def test_members_that_never_vary_have_no_kappa_or_q():
    X, y = sample_table("binary")
    model = BaggingClassifier(DummyClassifier(strategy="constant", constant="elm"), 3).fit(X, y)
    pairs = diversity(model, X[y == "elm"], y[y == "elm"])
    assert pairs[["q", "kappa"]].isna().all(axis=None)
    assert not pairs["disagreement"].any()


@pytest.mark.parametrize("sample", EACH_TASK, ids=str)
def test_every_ensemble_has_its_pairs(sample):
    model, (X, y) = sample.model, sample.table(seed=1)
    n_members = min(5, len(error_curve(model, X, y)))
    pairs = diversity(model, X, y, max_members=5)
    assert len(pairs) == n_members * (n_members - 1) // 2
    assert (pairs["disagreement"] <= 2 * pairs["error"] + 1e-12).all()
