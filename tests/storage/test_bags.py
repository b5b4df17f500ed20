"""A file holds seeds in place of bags, so the way from one to the other is part of the format."""

import pickle
import zlib

import numpy as np
import pytest
from storage.archives import reloaded
from support.released_files import references

import committee
from committee import analysis
from committee.engine.runtime.sampling import BootstrapSampler

# Each case reaches one way of drawing. It has parameters, a count of rows, and arguments of `fit`.
CASES = {
    "bootstrap": ({}, 200, ()),
    "weighted bootstrap": ({}, 200, ("sample_weight",)),
    "bootstrap of groups": ({}, 200, ("groups",)),
    "weighted bootstrap of groups": ({}, 200, ("groups", "sample_weight")),
    "multinomial": ({"max_samples": 20_000}, 200, ()),
    "weighted multinomial": ({"max_samples": 20_000}, 200, ("sample_weight",)),
    "every row": ({"bootstrap": False}, 200, ()),
    "subsample": ({"bootstrap": False, "max_samples": 0.4}, 200, ()),
    "weighted subsample": ({"bootstrap": False, "max_samples": 50}, 200, ("sample_weight",)),
    "subsample of groups": ({"bootstrap": False, "max_samples": 0.4}, 200, ("groups",)),
    "large subsample": ({"bootstrap": False, "max_samples": 0.4}, 12_000, ()),
    "balanced": ({"bootstrap": "balanced"}, 200, ()),
    "weighted balanced": ({"bootstrap": "balanced"}, 200, ("sample_weight",)),
    "balanced groups": ({"bootstrap": "balanced"}, 200, ("groups",)),
    "balanced multinomial": ({"bootstrap": "balanced", "max_samples": 60_000}, 200, ()),
    "columns": ({"max_features": 0.5}, 200, ()),
    "bootstrap of columns": ({"bootstrap_features": True}, 200, ()),
}

# The release 0.1.0 gave these checksums. If one changes, so have the bags of users' saved models.
RELEASED = {
    "bootstrap": 1199229502,
    "weighted bootstrap": 3989041273,
    "bootstrap of groups": 1508100163,
    "weighted bootstrap of groups": 1066773759,
    "multinomial": 239115185,
    "weighted multinomial": 759890768,
    "every row": 2044807865,
    "subsample": 2681719279,
    "weighted subsample": 3799891846,
    "subsample of groups": 2259002084,
    "large subsample": 984068063,
    "balanced": 942153781,
    "weighted balanced": 2100547302,
    "balanced groups": 3578460866,
    "balanced multinomial": 1789295019,
    "columns": 2678455822,
    "bootstrap of columns": 2991624418,
}
REFERENCES = {each.name: each for each in references()}


def fitted(case):
    parameters, n_rows, given = CASES[case]
    rows = np.arange(n_rows)
    X = rows[:, None] * np.arange(1, 11) % 23
    arguments = {"sample_weight": rows % 37 % 4 / 2, "groups": rows % 37}
    stump = committee.DecisionStumpClassifier()
    model = committee.BaggingClassifier(stump, 3, random_state=0, **parameters)
    return model.fit(X, rows % 7 // 3, **{name: arguments[name] for name in given})


def checksum(model):
    drawn = np.concatenate([*model.estimators_samples_, *model.estimators_features_])
    return zlib.crc32(drawn.astype("<i4").tobytes())


def change_numpy(monkeypatch):
    original = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed: original([7, *np.ravel(seed)]))


def change_sampler(monkeypatch):
    original = BootstrapSampler.draw_many
    monkeypatch.setattr(BootstrapSampler, "draw_many", lambda *given: original(*given)[:, ::-1])


@pytest.mark.parametrize("case", CASES)
def test_seeds_give_the_bags_that_they_gave_in_the_release(case, tmp_path):
    assert checksum(reloaded(fitted(case), tmp_path)) == RELEASED[case]


@pytest.mark.parametrize(
    ("case", "change"),
    [
        ("bootstrap", change_sampler),
        ("balanced groups", change_sampler),
        ("multinomial", change_numpy),
        ("balanced multinomial", change_numpy),
        ("subsample", change_numpy),
        ("columns", change_numpy),
    ],
)
def test_another_stream_is_refused_only_when_bags_are_needed(case, change, tmp_path, monkeypatch):
    model, X = fitted(case), np.eye(10)
    loaded = reloaded(model, tmp_path)
    change(monkeypatch)
    for copy in (loaded, reloaded(loaded, tmp_path), pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
        for name in ("estimators_samples_", "estimators_features_"):
            with pytest.raises(RuntimeError, match="cannot be drawn again"):
                getattr(copy, name)


def test_intervals_never_come_from_other_bags(monkeypatch):
    reference = REFERENCES["bag_pasting_regressor"]
    model = reference.load()
    change_numpy(monkeypatch)
    with pytest.raises(RuntimeError, match="cannot be drawn again"):
        analysis.conformal(model, reference.X(model, "train"), reference.y("train"))


def test_bags_that_numpy_did_not_draw_outlast_a_change_to_it(tmp_path, monkeypatch):
    model, released = reloaded(fitted("bootstrap"), tmp_path), REFERENCES["forest_oob_regressor"]
    expected = released.load().estimators_samples_
    change_numpy(monkeypatch)
    assert checksum(model) == RELEASED["bootstrap"]
    np.testing.assert_array_equal(released.load().estimators_samples_, expected)
