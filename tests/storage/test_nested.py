"""Our models inside external objects, subclasses and one another, in both formats."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer
from storage.archives import manifest_of, reloaded, rewrite, skops_schemas
from storage.nested_files import SEARCH, TRUSTED, assert_predicts_as_released, released
from storage.write_nested_files import FOLDER, ShiftedForest, table
from support.estimators import NAMES
from support.released_files import VALUES, X, build, fitted

import committee
from committee import load, save
from committee.core.splitters import make_folds

# External objects are stored with scikit-learn's private state, which it warns of after an upgrade.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle")


def assert_names_no_module_of_ours(path):
    for text in [json.dumps(manifest_of(path)), *skops_schemas(path)]:
        assert "committee." not in text


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.committee")))
def test_a_released_file_loads_and_saves_without_our_module_names(name, tmp_path):
    model = released(name)
    again = reloaded(model, tmp_path, () if name == "odd_parameters" else TRUSTED.get(name))
    assert_names_no_module_of_ours(tmp_path / "model.committee")
    for each in (model, again):
        assert repr(each)
        assert clone(each).get_params(deep=False).keys() == each.get_params(deep=False).keys()
        if not name.endswith("unfitted"):
            assert_predicts_as_released(name, each)


@pytest.mark.parametrize("name", ["cli_template", "cli_frozen", "cli_prefit", "odd_parameters"])
def test_a_released_nested_model_can_be_fitted_again(name):
    model, X = released(name), table(name)
    assert model.fit(X, np.arange(len(X))).predict(X).shape == (len(X),)


@pytest.mark.parametrize("name", TRUSTED)
def test_a_released_external_object_still_needs_trust(name):
    with pytest.raises(ValueError, match="trusted=") as info:
        load(FOLDER / f"{name}.committee")
    assert "'committee." not in str(info.value)


def test_a_released_set_output_is_kept():
    model, X = released("set_output"), table("set_output")
    assert isinstance(model.transform(X), pd.DataFrame)
    assert isinstance(model.estimators_[0][0].transform(X), pd.DataFrame)


@pytest.mark.parametrize("name", NAMES)
def test_no_file_names_a_module_of_ours(name, tmp_path):
    save(fitted(name), tmp_path / "model")
    assert_names_no_module_of_ours(tmp_path / "model")


def test_a_model_inside_an_external_object_is_checked_and_stays_shared(tmp_path):
    forest = build("RandomForestRegressor")
    search = GridSearchCV(forest, {"max_depth": [2]}, cv=2).fit(X, VALUES)
    copy = reloaded(committee.VotingRegressor([("a", search), ("b", forest)]), tmp_path, SEARCH)
    (_, search_copy), (_, forest_copy) = copy.estimators
    assert search_copy.estimator is forest_copy
    np.testing.assert_array_equal(search_copy.predict(X), search.predict(X))
    with pytest.raises(ValueError, match="GridSearchCV"):
        load(tmp_path / "model.committee", SEARCH[::2])


def test_an_external_object_may_hold_our_methods_and_classes(tmp_path):
    forest = fitted("RandomForestRegressor")
    step = FunctionTransformer(forest.predict, inv_kw_args={"kind": type(forest)})
    copy = reloaded(step, tmp_path, [FunctionTransformer])
    assert_names_no_module_of_ours(tmp_path / "model.committee")
    np.testing.assert_array_equal(copy.transform(X), forest.predict(X))
    assert copy.inv_kw_args == step.inv_kw_args


def test_our_functions_are_not_saved(tmp_path):
    with pytest.raises(TypeError, match="a later version may not have it"):
        save(FunctionTransformer(make_folds), tmp_path / "model")


@pytest.mark.parametrize("cls", [committee.RandomForestRegressor, ShiftedForest])
def test_callbacks_are_left_out_and_all_else_is_kept(cls, tmp_path):
    model = cls(2).fit(X, VALUES)
    model.note = "mine"
    names = set(vars(model))
    copy = reloaded(model.set_callbacks(Silent()), tmp_path, [ShiftedForest])
    assert (type(copy), set(vars(copy))) == (cls, names)


class Silent:
    setup = teardown = on_fit_task_begin = on_fit_task_end = lambda *args, **kwargs: None


def test_a_subclass_needs_trust_and_must_be_one(tmp_path):
    save(ShiftedForest(), path := tmp_path / "model")
    with pytest.raises(ValueError, match=r"trusted=.*ShiftedForest"):
        load(path)
    rewrite(path, lambda manifest: manifest["objects"][-1].update(tag="tree_regressor", version=1))
    with pytest.raises(ValueError, match="is not one"):
        load(path, [ShiftedForest])


def test_a_class_that_cannot_be_found_is_not_called_damage(tmp_path, monkeypatch):
    save(ShiftedForest(), path := tmp_path / "model")
    monkeypatch.delattr("storage.write_nested_files.ShiftedForest")
    with pytest.raises(ValueError, match="needs the packages and classes"):
        load(path, [ShiftedForest])
