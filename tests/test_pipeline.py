"""A model from `committee fit` does all that its ensemble does, and keeps its calibration."""

import copy
import inspect
import io
import pickle
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pytest
from onnxruntime import InferenceSession
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted, has_fit_parameter
from support.estimators import output

import committee
from committee import analysis, load, read_table, save
from committee.cli import main
from committee.core.view import EnsembleView
from committee.reporting.text import number

CLASSIFICATION = "--target grade --ignore price"
REGRESSION = "--target price --ignore grade"
FEW_MEMBERS = "--set n_estimators=8"
COMMANDS = {
    "auto": f"{CLASSIFICATION} --time-budget 0.5",
    "forest": f"{CLASSIFICATION} --method forest {FEW_MEMBERS} --set oob_score=true",
    "bagging": f"{CLASSIFICATION} --method bagging {FEW_MEMBERS} --member stump",
    "adaboost": f"{CLASSIFICATION} --method adaboost {FEW_MEMBERS}",
    "boosting": f"{CLASSIFICATION} --method boosting {FEW_MEMBERS}",
    "hard vote": f"{CLASSIFICATION} --method voting --member tree,stump --set voting=hard",
    "stacking": f"{CLASSIFICATION} --method stacking --member tree,linear",
    "regression forest": f"{REGRESSION} --method forest {FEW_MEMBERS}",
    "regression boosting": f"{REGRESSION} --method boosting {FEW_MEMBERS}",
    "calibrated forest": f"{CLASSIFICATION} --method forest {FEW_MEMBERS} --calibrate",
    "calibrated boosting": f"{CLASSIFICATION} --method boosting {FEW_MEMBERS} --calibrate",
    "calibrated stacking": f"{CLASSIFICATION} --method stacking --member tree,linear --calibrate",
}
CALIBRATED = [name for name in COMMANDS if name.startswith("calibrated")]
UNCALIBRATED = [name for name in COMMANDS if name not in CALIBRATED]
PREDICTING_METHODS = [
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "apply", "transform"),
    *("staged_predict", "staged_predict_proba", "staged_decision_function"),
]

pytestmark = pytest.mark.filterwarnings("error:This model's calibration", "ignore:Some inputs")


def sales(n_rows, seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=n_rows).round(3)
    shop = rng.choice(["north", "south"], n_rows)
    price = (size + (shop == "south") + rng.normal(size=n_rows)).round(2)
    day = np.datetime64("2024-01-01") + rng.integers(300, size=n_rows)
    grade = np.where(price > 0.5, "02", "01")
    return pd.DataFrame({"day": day, "size": size, "shop": shop, "price": price, "grade": grade})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    sales(150, 0).to_csv(folder / "train.csv", index=False)
    sales(60, 1).to_csv(folder / "new.csv", index=False)
    return folder


@pytest.fixture
def loaded(folder):
    """Return a function that loads a model, with the new file's features and target."""

    def load_model(name):
        path = folder / name
        if not path.exists():
            options = [*COMMANDS[name].split(), "--folds", "2", "--output", str(path)]
            assert main(["fit", str(folder / "train.csv"), *options]) == 0
        model = load(path)
        y = sales(60, 1)["price" if "regression" in name else "grade"]
        y = y if "regression" in name else y.astype(model.classes_.dtype)
        return model, read_table(folder / "new.csv", like=model), y

    return load_model


@pytest.fixture
def predict_command(folder, tmp_path, capsys):
    def save_and_predict(model):
        save(model, tmp_path / "model")
        capsys.readouterr()
        assert main(["predict", str(tmp_path / "model"), str(folder / "new.csv")]) == 0
        return pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"prediction": str})

    return save_and_predict


def ensemble_of(model):
    return EnsembleView.of(model).model


def as_array(result):
    return np.array(list(result)) if isinstance(result, Iterator) else result


@pytest.mark.parametrize("name", UNCALIBRATED)
def test_attributes_and_methods_are_the_ensembles(loaded, name):
    model, X, y = loaded(name)
    ensemble = ensemble_of(model)
    public = [each for each in dir(ensemble) if each[0] != "_" and hasattr(ensemble, each)]
    assert set(public) <= set(dir(model))
    assert all(hasattr(model, each) for each in public)
    for attribute in (each for each in vars(ensemble) if each.endswith("_")):
        assert getattr(model, attribute) is getattr(ensemble, attribute)
    for method in PREDICTING_METHODS:
        assert hasattr(model, method) == hasattr(ensemble, method)
        if hasattr(model, method):
            found, expected = (as_array(getattr(each, method)(X)) for each in (model, ensemble))
            np.testing.assert_array_equal(found, expected)
    assert model.score(X, y) == ensemble.score(X, y)
    assert model.get_params() == ensemble.get_params()
    assert inspect.signature(model.fit) == inspect.signature(ensemble.fit)
    assert type(ensemble).__name__ in repr(model)
    assert type(ensemble).__name__ in estimator_html_repr(model)


def test_the_parameter_called_estimator_is_the_base_estimator(loaded):
    model, _, _ = loaded("bagging")
    assert isinstance(model.estimator, committee.DecisionStumpClassifier)


def test_members_and_parameters(loaded):
    model, X, _ = loaded("regression forest")
    assert len(model) == len(list(model)) == 8
    np.testing.assert_array_equal(model[3].predict(X), model.estimators_[3].predict(X))
    assert model.set_params(n_jobs=1) is model
    model.verbose = 2
    assert (ensemble_of(model).n_jobs, ensemble_of(model).verbose) == (1, 2)


@pytest.mark.parametrize("name", COMMANDS)
def test_copies_predict_the_same_and_still_read_files(loaded, folder, name):
    model, X, _ = loaded(name)
    for other in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        features = read_table(folder / "new.csv", like=other)
        np.testing.assert_array_equal(output(other, features), output(model, X))
        other.set_params(n_jobs=7)
        assert model.n_jobs != 7


@pytest.mark.parametrize("name", ["forest", "regression boosting", "stacking", "calibrated forest"])
def test_analysis_describes_the_ensemble(loaded, name):
    model, X, y = loaded(name)
    ensemble = ensemble_of(model)
    diagnostics = [
        analysis.error_curve,
        analysis.member_importance,
        analysis.permutation_importance,
    ]
    if name != "regression boosting":
        diagnostics += [analysis.diversity, analysis.margins]
    for diagnose in diagnostics:
        np.testing.assert_array_equal(diagnose(model, X, y), diagnose(ensemble, X, y))
    for explain in (analysis.member_contributions, analysis.feature_contributions):
        explained = explain(model, X[:4])
        np.testing.assert_array_equal(explained.values, explain(ensemble, X[:4]).values)
        assert explained.before_calibration == (name in CALIBRATED)
    found, expected = (analysis.member_disagreement(each, X) for each in (model, ensemble))
    np.testing.assert_array_equal(found, expected)
    found, expected = (analysis.conformal(each, X, y, cv=2) for each in (model, ensemble))
    method = "intervals" if "regression" in name else "sets"
    np.testing.assert_array_equal(getattr(found, method)(X), getattr(expected, method)(X))


def test_resampling_refits_the_ensemble(loaded):
    model, X, y = loaded("forest")
    for resample in (analysis.bias_variance, analysis.bootstrap_error):
        found, expected = (resample(each, X, y, 2) for each in (model, ensemble_of(model)))
        assert repr(found) == repr(expected)


@pytest.mark.parametrize("name", ["boosting", "calibrated boosting"])
def test_report(loaded, tmp_path, monkeypatch, name):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    model, X, y = loaded(name)
    committee.report(model, X, y, tmp_path / "page.html")
    loss = number(log_loss(y, model.predict_proba(X)), 0.1)
    assert f"<b>{loss}</b>" in (tmp_path / "page.html").read_text("utf-8")


def test_onnx_takes_the_files_columns_and_keeps_the_calibration(loaded):
    model, X, _ = loaded("calibrated forest")
    new = sales(60, 1)
    seconds = (new["day"] - pd.Timestamp(0)).dt.total_seconds()
    session = InferenceSession(committee.to_onnx(model).SerializeToString())
    columns = {"day": seconds, "size": new["size"], "shop": new["shop"].astype(object)}
    feed = {
        each.name: columns[each.name].to_numpy().reshape(-1, *each.shape[1:])
        for each in session.get_inputs()
    }
    np.testing.assert_allclose(session.run(["probabilities"], feed)[0], model.predict_proba(X))


@pytest.mark.parametrize("name", ["forest", "stacking", *CALIBRATED])
def test_prune_then_save_then_predict(loaded, predict_command, name):
    model, X, y = loaded(name)
    pruned = analysis.prune(model, X, y, 100)
    assert len(pruned.estimators_) < len(model.estimators_)
    assert pruned.calibration == model.calibration
    written = predict_command(pruned)
    assert set(written["prediction"]) <= {"01", "02"}
    np.testing.assert_allclose(written.filter(like="probability"), pruned.predict_proba(X))


def test_a_stack_with_another_final_estimator_still_reads_files(loaded, predict_command):
    model, X, _ = loaded("stacking")
    other = model.with_final_estimator(LogisticRegression())
    expected = ensemble_of(model).with_final_estimator(LogisticRegression()).predict_proba(X)
    np.testing.assert_allclose(predict_command(other).filter(like="probability"), expected)
    assert other.held_out_errors is None


def test_a_new_fit_forgets_the_old_file(loaded, predict_command):
    model, _, _ = loaded("forest")
    new = sales(60, 1)
    labels = np.array(["low", "middle", "high"])[np.digitize(new["price"], [0, 1])]
    assert model.fit(new[["size"]], labels) is model
    assert model.held_out_errors is None
    assert predict_command(model)["prediction"].tolist() == model.predict(new[["size"]]).tolist()


def test_a_warm_start_keeps_the_files_columns(loaded, predict_command):
    model, X, y = loaded("regression boosting")
    model.set_params(warm_start=True, n_estimators=12).fit(X, y)
    assert model.held_out_errors is None
    np.testing.assert_allclose(predict_command(model)["prediction"].astype(float), model.predict(X))


@pytest.mark.parametrize("name", ["forest", "regression boosting"])
def test_scikit_learn_treats_it_as_its_ensemble(loaded, name):
    model, X, y = loaded(name)
    ensemble = ensemble_of(model)
    check_is_fitted(model)
    assert isinstance(model, BaseEstimator)
    assert (is_classifier(model), is_regressor(model)) == (name == "forest", name != "forest")
    assert has_fit_parameter(model, "sample_weight")
    assert has_fit_parameter(model, "groups")
    bagging = committee.BaggingClassifier if name == "forest" else committee.BaggingRegressor
    for use in (
        lambda each: cross_val_score(each, X, y, cv=2),
        lambda each: GridSearchCV(each, {"max_depth": [1, 2]}, cv=2).fit(X, y).predict(X),
        lambda each: bagging(each, n_estimators=2, random_state=0).fit(X, y).predict(X),
        lambda each: make_pipeline(each).predict(X),
        lambda each: partial_dependence(each, X, ["size"], grid_resolution=3)["average"],
    ):
        np.testing.assert_array_equal(use(model), use(ensemble))


@pytest.mark.parametrize("name", ["forest", "calibrated boosting"])
def test_a_frozen_model(loaded, folder, name):
    model, X, y = loaded(name)
    frozen = clone(FrozenEstimator(model)).fit(X, y)
    pd.testing.assert_frame_equal(read_table(folder / "new.csv", like=frozen), X)
    expected = -log_loss(y, model.predict_proba(X))
    assert get_scorer("neg_log_loss")(frozen, X, y) == pytest.approx(expected)
    assert CalibratedClassifierCV(frozen).fit(X, y).predict_proba(X).shape == (60, 2)


@pytest.mark.parametrize("name", ["regression forest", "calibrated forest"])
def test_dask_predictions(loaded, name):
    dask_frames = pytest.importorskip("dask.dataframe")
    model, X, _ = loaded(name)
    lazy = dask_frames.from_pandas(X, npartitions=3)
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    np.testing.assert_array_equal(output(model, lazy).compute(), output(model, X))


@pytest.mark.parametrize("name", CALIBRATED)
def test_no_method_gives_uncalibrated_probabilities(loaded, name):
    model, X, _ = loaded(name)
    expected = model.calibration.apply(ensemble_of(model).predict_proba(X))
    assert not np.allclose(expected, ensemble_of(model).predict_proba(X))
    np.testing.assert_array_equal(model.predict_proba(X), expected)
    np.testing.assert_allclose(model.predict_log_proba(X), np.log(expected))
    for method in ("decision_function", "staged_decision_function", "staged_predict_proba"):
        assert not hasattr(model, method)
    for setter in ("set_params", "set_callbacks", "set_output"):
        assert not hasattr(model, setter) or getattr(model, setter)() is model


@pytest.mark.parametrize("name", CALIBRATED)
def test_a_frozen_member_keeps_its_calibration(loaded, tmp_path, name):
    model, X, y = loaded(name)
    members = [("saved", FrozenEstimator(model))]
    expected = model.predict_proba(X)
    vote = committee.VotingClassifier(members, voting="soft").fit(X, y)
    save(vote, tmp_path / "vote")
    np.testing.assert_allclose(load(tmp_path / "vote").predict_proba(X), expected)
    for explain in (analysis.member_contributions, analysis.feature_contributions):
        np.testing.assert_allclose(explain(vote, X[:4]).outputs, expected[:4])
    stack = committee.StackingClassifier([("saved", model)], LogisticRegression(), cv="prefit")
    np.testing.assert_allclose(stack.fit(X, y).transform(X)[:, -1], expected[:, 1])


@pytest.mark.parametrize(
    "action",
    [
        lambda model, X, y: clone(model),
        lambda model, X, y: model.fit(X, y),
        lambda model, X, y: model.fit_transform(X, y),
        lambda model, X, y: model.with_final_estimator(None),
        lambda model, X, y: committee.VotingClassifier([("saved", model)]).fit(X, y),
        lambda model, X, y: committee.StackingClassifier([("saved", model)], cv=2).fit(X, y),
        lambda model, X, y: committee.BaggingClassifier(model, n_estimators=2).fit(X, y),
    ],
)
def test_whatever_drops_the_calibration_warns(loaded, action):
    model, X, y = loaded("calibrated stacking")
    old_rule = model.rule_
    with pytest.warns(UserWarning, match="drops the calibration.*FrozenEstimator"):
        action(model, X, y)
    assert (model.calibration is None) == (model.rule_ is not old_rule)


def test_a_refused_fit_keeps_the_calibration(loaded):
    model, X, y = loaded("calibrated forest")
    expected = model.predict_proba(X)
    with pytest.warns(UserWarning, match="calibration"), pytest.raises(ValueError, match="samples"):
        model.fit(X, y[:5])
    np.testing.assert_array_equal(model.predict_proba(X), expected)
