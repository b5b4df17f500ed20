"""scikit-learn's estimators are stored by their public interface, to outlast its upgrades."""

import inspect
import json

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metadata_routing import get_routing_for_object
from storage.archives import manifest_of, reloaded, rewrite
from support.released_files import references

import committee
from committee import load, save
from committee.storage.registry import ENTRIES

pytestmark = pytest.mark.filterwarnings("error")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcd"))
Y = np.digitize(X["a"] + X["b"], [-0.7, 0.7])
REQUIRED = {
    "estimator": Ridge().fit(X, Y),
    "steps": [("scale", StandardScaler()), ("model", LogisticRegression(C=2.0))],
    "n_groups": 2,
    "p": 59,
    "test_fold": Y,
}
METHODS = "predict", "predict_proba", "decision_function", "transform", "get_feature_names_out"


def examples(method):
    for entry in ENTRIES:
        if not entry.is_ours and hasattr(cls := entry.resolve(), method):
            names = inspect.signature(cls).parameters
            arguments = REQUIRED | {"random_state": 0 if method == "fit" else None}
            yield cls(**{name: arguments[name] for name in names if name in arguments})


ESTIMATORS = [
    *examples("fit"),
    DummyClassifier(strategy="constant", constant=2),
    DummyClassifier(strategy="stratified", random_state=0),
    LinearDiscriminantAnalysis(solver="eigen"),
    LinearDiscriminantAnalysis(n_components=1),
]


@pytest.mark.parametrize("template", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_an_estimator_acts_the_same_from_its_documented_attributes(template, tmp_path):
    model = clone(template).fit(X, Y)
    copy = reloaded(model, tmp_path)
    assert repr(copy) == repr(clone(copy)) == repr(model)
    assert vars(copy).keys() == vars(model).keys()
    for name in filter(lambda name: hasattr(model, name), METHODS):
        if name == "get_feature_names_out" and not hasattr(model, "transform"):
            continue
        arguments = [] if name == "get_feature_names_out" else [X]
        np.testing.assert_array_equal(
            getattr(copy, name)(*arguments), getattr(model, name)(*arguments)
        )
    state = manifest_of(tmp_path / "model.committee")["objects"][-1]["state"]
    for name, _ in state["attributes"]["dict"]:
        assert f"{name} :" in type(model).__doc__


@pytest.mark.parametrize("splitter", [*examples("split")], ids=lambda each: type(each).__name__)
def test_a_splitter_comes_back(splitter, tmp_path):
    copy = reloaded(committee.StackingRegressor([], cv=splitter), tmp_path).cv
    assert repr(copy) == repr(splitter)
    assert copy.get_n_splits(X, Y, Y) == splitter.get_n_splits(X, Y, Y)


def test_no_released_model_needs_a_private_attribute_or_the_same_release(tmp_path, monkeypatch):
    monkeypatch.setattr(sklearn.base, "__version__", "9.9")  # A pickled estimator would warn.
    for reference in references():
        if not reference.trusted:
            save(reference.load(), tmp_path / "model")
            assert '"_' not in json.dumps(manifest_of(tmp_path / "model")), reference.name


def test_a_release_may_add_and_drop_parameters(tmp_path, monkeypatch):
    def later_init(self, *, C=1.0, solver="lbfgs", novelty=3):
        self.C, self.solver, self.novelty = C, solver, novelty

    model = LogisticRegression(C=2.0).fit(X, Y)
    save(model, tmp_path / "usual")
    save(LogisticRegression(dual=True), tmp_path / "dual")
    expected = model.predict_proba(X)
    monkeypatch.setattr(LogisticRegression, "__init__", later_init)
    copy = load(tmp_path / "usual")
    assert (repr(clone(copy)), copy.novelty) == ("LogisticRegression(C=2.0)", 3)
    np.testing.assert_array_equal(copy.predict_proba(X), expected)
    with pytest.warns(UserWarning, match="'dual', a parameter that this release"):
        load(tmp_path / "dual")


def test_set_output_is_kept(tmp_path):
    line = make_pipeline(StandardScaler(), Ridge()).set_output(transform="pandas")
    model = committee.VotingRegressor([("line", line)]).set_output(transform="polars").fit(X, Y)
    copy = reloaded(model, tmp_path)
    assert copy.transform(X).equals(model.transform(X))
    pd.testing.assert_frame_equal(
        copy.estimators_[0][0].transform(X), model.estimators_[0][0].transform(X)
    )


def test_metadata_requests_are_kept(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = Ridge().set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
        forest = committee.RandomForestRegressor().set_fit_request(sample_weight=True, groups=None)
        cv = GroupKFold().set_split_request(groups="farm")
    copy = reloaded(committee.StackingRegressor([("a", ridge), ("b", forest)], cv=cv), tmp_path)
    for before, after in zip(
        [ridge, forest, cv], [*dict(copy.estimators).values(), copy.cv], strict=True
    ):
        assert str(get_routing_for_object(after)) == str(get_routing_for_object(before))


def test_only_setters_are_called(tmp_path):
    save(Ridge(), path := tmp_path / "model")
    rewrite(path, lambda manifest: manifest["objects"][-1].update(settings={"fit": {}}))
    with pytest.raises(ValueError, match="not a setting"):
        load(path)
