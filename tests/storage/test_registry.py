from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from storage import snapshot
from storage.archives import manifest_of, rewrite, tagged
from support.released_files import X, build, fitted

import committee
from committee import load, save
from committee.storage import format_1
from committee.storage.registry import BY_TAG, ENTRIES, added, entry_of, removed, renamed


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.tag)
def test_every_path_leads_to_a_class_that_leads_back(entry):
    assert entry_of(entry.resolve()) is entry


def test_tags_are_unique():
    assert len(BY_TAG) == len(ENTRIES)


def test_every_class_of_format_1_has_a_tag():
    assert set(format_1._TAGS.values()) - BY_TAG.keys() == {"calibrated"}


def test_every_public_estimator_is_registered():
    public = [getattr(m, name) for m in (committee, committee.analysis) for name in m.__all__]
    estimators = [cls for cls in public if isinstance(cls, type) and issubclass(cls, BaseEstimator)]
    assert len(estimators) > 20
    assert [cls for cls in estimators if entry_of(cls) is None] == []


def test_every_change_to_a_stored_class_has_an_upgrade():
    problems = list(snapshot.missing_upgrades(snapshot.recorded(), snapshot.current()))
    assert not problems, "\n".join(problems)


def test_the_snapshot_is_current():
    advice = "Add any upgrade, and then run `python -m storage.snapshot` in the folder tests."
    assert snapshot.current() == snapshot.recorded(), advice


def with_upgrades(monkeypatch, tag, *upgrades):
    entry = BY_TAG[tag]
    monkeypatch.setitem(BY_TAG, tag, replace(entry, upgrades=(*entry.upgrades, *upgrades)))


def test_the_snapshot_asks_for_the_upgrade_that_is_missing(monkeypatch):
    old = snapshot.recorded()["forest_regressor"]
    new = old._replace(version=old.version + 1, declared=old.declared | {"min_gain"})

    def problems():
        return "".join(
            snapshot.missing_upgrades({"forest_regressor": old}, {"forest_regressor": new})
        )

    assert "gained ['min_gain']" in problems()
    with_upgrades(monkeypatch, "forest_regressor", added(min_gain=0.0))
    assert not problems()


@pytest.mark.parametrize("is_fitted", [True, False])
def test_an_older_file_is_upgraded_step_by_step(is_fitted, tmp_path, monkeypatch):
    def make_older(manifest):
        state = tagged(manifest, "forest_regressor")[0]["state"]
        state["n_trees"] = state.pop("n_estimators")
        state["obsolete"] = 1
        del state["bootstrap"]
        state.pop("n_outputs_", None)

    model, path = (fitted if is_fitted else build)("RandomForestRegressor"), tmp_path / "model"
    save(model, path)
    rewrite(path, make_older)
    upgrades = (
        added(resample=False, n_outputs_=1),
        renamed(n_trees="n_estimators", resample="bootstrap"),
        removed("obsolete"),
    )
    with_upgrades(monkeypatch, "forest_regressor", *upgrades)
    copy = load(path)
    assert vars(copy).keys() == vars(model).keys()
    assert repr(copy) == repr(clone(copy)) == repr(clone(model).set_params(bootstrap=False))
    if is_fitted:
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))


def test_a_file_is_spared_the_upgrades_that_it_has_had(tmp_path, monkeypatch):
    model, path = build("RandomForestRegressor"), tmp_path / "model"
    save(model, path)
    version = tagged(manifest_of(path), "forest_regressor")[0]["version"]
    rewrite(path, lambda manifest: manifest["objects"][-1].update(version=version + 1))
    with_upgrades(monkeypatch, "forest_regressor", removed("n_estimators"), added(max_depth=1))
    assert repr(load(path)) == repr(model)
