"""Every estimator learns from every kind of column, and speaks of the user's own columns."""

import pickle
import warnings
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from support.estimators import NAMES, build, output, output_on
from support.orders import KINDS, orders
from support.shapley_references import brute_force

import committee
from committee import analysis
from committee.data.encoders.calendar import CALENDAR_PARTS
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.training_table import training_table

X, EFFECTS = orders(300, seed=0)
NEW, NEW_EFFECTS = orders(100, seed=1)
Y = sum(EFFECTS.values())


def fitted(name, X=X, **parameters):
    model = build(name, **parameters)
    return model.fit(X, Y > 2 if is_classifier(model) else Y)


@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_reads_every_kind_and_saves_no_text(name, tmp_path):
    model = fitted(name)
    assert model.column_kinds_ == KINDS
    assert model.n_features_in_ == len(KINDS)
    expected = output(model, NEW)
    assert_allclose(output(model, NEW.iloc[3].to_dict()), expected[3:4], atol=1e-6)
    assert_array_equal(output(model, NEW.to_dict("records")), expected)
    assert_array_equal(output(model, pl.from_pandas(NEW)), expected)

    committee.save(model, tmp_path / "model")
    assert_array_equal(output(committee.load(tmp_path / "model"), NEW), expected)
    with zipfile.ZipFile(tmp_path / "model") as archive:
        stored = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(model)
    assert b"lovely" not in stored
    assert X["order"][7].encode() not in stored


@pytest.mark.parametrize("column", EFFECTS)
@pytest.mark.parametrize("name", ["RandomForestRegressor", "GradientBoostingRegressor"])
def test_each_kind_is_learned_and_credited(name, column):
    model = build(name, n_estimators=20).fit(X, EFFECTS[column])
    assert r2_score(NEW_EFFECTS[column], model.predict(NEW)) > 0.95
    position = list(X).index(column)
    assert model.feature_importances_.shape == (len(KINDS),)
    assert model.feature_importances_[position] > 0.95
    importance = analysis.permutation_importance(model, NEW, NEW_EFFECTS[column], n_repeats=1)
    assert importance["importance"].idxmax() == column
    found = analysis.feature_contributions(model, NEW)
    assert found.names == list(X)
    assert np.abs(found.values).mean(axis=0).argmax() == position


@pytest.mark.parametrize("name", ["Bagging", "Voting", "Stacking", "Committee", "AdaBoost"])
@pytest.mark.parametrize("background", [None, X[:10]], ids=["alone", "background"])
def test_contributions_add_up_by_column(name, background):
    model = fitted(f"{name}Classifier", **({"max_features": 0.7} if name == "Bagging" else {}))
    found = analysis.feature_contributions(model, NEW[:5], background, n_samples=4)
    assert found.values.shape[:2] == (5, len(KINDS))
    assert_allclose(found.outputs, output_on(found.scale, model, NEW[:5]), atol=1e-6)
    assert not found.values[:, list(X).index("order")].any()


@pytest.mark.parametrize(
    "member", [None, build("GradientBoostingRegressor")], ids=["tree", "boost"]
)
def test_a_member_of_some_columns_predicts_from_just_those(member):
    bag = committee.BaggingRegressor(
        member, max_features=4, bootstrap_features=True, random_state=0
    )
    bag.fit(X, Y)
    by_member = []
    for each, columns in zip(bag.estimators_, bag.estimators_features_, strict=True):
        by_member.append(
            each.predict(NEW.iloc[:, columns].set_axis(each.feature_names_in_, axis=1))
        )
    assert_allclose(np.mean(by_member, axis=0), bag.predict(NEW))


def test_calendar_parts_are_those_of_pandas():
    rng = np.random.default_rng(0)
    dates = pd.Series(pd.to_datetime(rng.integers(-(2**32), 2**32, 500), unit="s")).reindex(
        range(501)
    )
    expected = {
        "month": dates.dt.month,
        "day": dates.dt.day,
        "weekday": dates.dt.day_of_week,
        "hour": dates.dt.hour + dates.dt.minute / 60,
    }
    frame = dates.to_frame("when")
    numbers = training_table(Schema.of(frame), frame).numbers
    assert_array_equal(numbers[:, 1:].T, [expected[part] for part in CALENDAR_PARTS])


@pytest.mark.parametrize(
    "convert",
    [
        lambda dates: dates.astype(str),
        lambda dates: dates.dt.strftime("%d %b %Y %H:%M"),
        lambda dates: dates.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda dates: dates.astype(object),
        lambda dates: dates.astype(pd.ArrowDtype(pa.timestamp("ms"))),
    ],
)
def test_a_date_gives_one_model_in_any_type(convert):
    expected = fitted("GradientBoostingRegressor").predict(NEW)
    model = fitted("GradientBoostingRegressor", X.assign(placed=convert(X["placed"])))
    assert_array_equal(model.predict(NEW), expected)
    assert_array_equal(model.predict(NEW.assign(placed=convert(NEW["placed"]))), expected)


@pytest.mark.parametrize("name", ["GradientBoosting", "RandomForest", "Voting"])
def test_a_constrained_date_and_amount_move_the_prediction_one_way(name):
    model = fitted(f"{name}Regressor", monotonic_cst={"placed": 1, "weight": -1})
    rows = NEW.iloc[[0] * 100]
    later = rows.assign(placed=pd.date_range("2023-01-01", periods=100, freq="77h"))
    assert (np.diff(model.predict(later)) >= 0).all()
    heavier = rows.assign(weight=[f"{value:.2f} kg" for value in np.linspace(1, 3, 100)])
    assert (np.diff(model.predict(heavier)) <= 0).all()


def test_text_cannot_be_constrained():
    with pytest.raises(ValueError, match="'review', whose values have no order"):
        fitted("GradientBoostingRegressor", monotonic_cst={"review": 1})


@pytest.mark.parametrize("column", ["placed", "weight", "region", "wait"])
@pytest.mark.parametrize("name", ["GradientBoostingRegressor", "StackingClassifier"])
def test_partial_dependence_is_the_mean_prediction(name, column):
    model = fitted(name)
    found = analysis.partial_dependence(model, NEW, column, grid_resolution=4)
    assert len(found) == (2 if column == "region" else 4)
    expected = [output(model, NEW.assign(**{column: value})).mean(axis=0) for value in found.index]
    assert_allclose(found.to_numpy().squeeze(), expected)


def test_categories_that_differ_in_case_or_spacing_are_one():
    frame = pd.DataFrame({"key": ["New York", "new  york ", "NEWYORK", "Bay 1 2", "Bay 12", "?"]})
    schema = Schema.of(frame)
    assert schema.levels == (("Bay 1 2", "Bay 12", "NEWYORK"),)
    later = pd.DataFrame({"key": ["new york", "BAY12", " bay 1 2", "?"]})
    assert_array_equal(Table(schema, later).numbers[:, 0], [2, 1, 0, np.nan])


def test_case_counts_where_nothing_else_differs():
    genotypes = pd.DataFrame({"gene": ["AA", "Aa", "aa"] * 10})
    tree = committee.DecisionTreeRegressor().fit(genotypes, [0, 1, 2] * 10)
    assert tree.column_kinds_ == {"gene": "exact category"}
    assert tree.predict(genotypes[:3]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_obeys_column_kinds(name):
    kinds = {"region": "exact category", "review": "id", "weight": "category"}
    model = build(name).set_params(column_kinds=kinds)
    model.fit(X, Y > 2 if is_classifier(model) else Y)
    assert model.column_kinds_ == KINDS | kinds
    assert_array_equal(output(model, NEW.assign(review="lovely")), output(model, NEW))


def test_a_member_with_settings_of_its_own_keeps_those_of_its_ensemble():
    member = committee.DecisionTreeRegressor(column_kinds={"weight": "id"})
    vote = committee.VotingRegressor([("tree", member)], column_kinds={"review": "id"}).fit(X, Y)
    assert vote.estimators_[0].column_kinds_ == KINDS | {"review": "id", "weight": "id"}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"column_kinds": {"colour": "text"}}, r"lists \['colour'\]"),
        ({"column_kinds": {"region": "words"}}, "the kind 'words'"),
        ({"column_kinds": ["region"]}, "a dict such as"),
        ({"column_kinds": {"region": "date"}}, "'region'"),
        ({"column_kinds": {"wait": "text"}, "categorical_features": ["wait"]}, "lists 'wait'"),
    ],
)
def test_bad_kinds_are_refused_by_name(parameters, message):
    with pytest.raises(ValueError, match=message):
        fitted("DecisionTreeRegressor", **parameters)


def test_kinds_are_refused_where_no_member_would_use_them():
    with pytest.raises(ValueError, match="column_kinds has no effect"):
        committee.BaggingRegressor(Ridge(), column_kinds={0: "category"}).fit(np.eye(4), range(4))


@pytest.mark.parametrize("name", ["GradientBoostingRegressor", "CommitteeRegressor"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"region": "West"}, "'region' holds only categories unseen in training, such as 'West'"),
        ({"region": None}, "'region' is empty"),
        ({"weight": np.nan}, "'weight' is empty"),
        ({"review": ""}, "'review' is empty"),
        ({"placed": pd.NaT}, "'placed' is empty"),
    ],
)
def test_a_lost_column_is_reported_once(name, change, message):
    model = fitted(name)
    with pytest.warns(UserWarning, match=message) as caught:
        model.predict(NEW.assign(**change))
    assert len(caught) == 1


def test_what_training_makes_likely_is_not_reported():
    mostly_empty = X.assign(extra=np.where(np.arange(len(X)) < 3, 1.0, np.nan))
    model = fitted("GradientBoostingRegressor", mostly_empty)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(model.predict(NEW.assign(extra=np.nan))) == len(NEW)
        assert len(model.predict(NEW[:2].assign(extra=1.0, region="West"))) == 2


def test_a_dict_is_a_row_or_columns():
    model = fitted("DecisionTreeRegressor")
    assert_array_equal(model.predict(NEW.to_dict("list")), model.predict(NEW))
    row = NEW.iloc[0].to_dict()
    with pytest.raises(ValueError, match=r"lacks columns .*'wait'"):
        model.predict({name: value for name, value in row.items() if name != "wait"})
    with pytest.raises(ValueError, match="'region' has a list"):
        model.predict(row | {"region": ["North"]})


def test_a_tree_shows_dates_and_their_parts():
    tree = committee.DecisionTreeRegressor(max_depth=1)
    assert tree.fit(X, EFFECTS["placed"]).to_text().startswith("placed [weekday] <= 3.5")
    assert tree.fit(X, X["placed"] > "2023-06-15").to_text().startswith("placed <= 2023-06-1")


def test_a_warm_start_on_text_continues_as_one_fit_would():
    whole = fitted("GradientBoostingRegressor", n_estimators=6)
    model = fitted("GradientBoostingRegressor", n_estimators=3, warm_start=True)
    model.set_params(n_estimators=6).fit(X, Y)
    assert_allclose(model.predict(NEW), whole.predict(NEW))


def test_arrow_string_views_are_text():
    column = pa.array(X["region"].tolist(), pa.string_view())
    frame = pa.table({"region": column}).to_pandas(types_mapper=pd.ArrowDtype)
    tree = committee.DecisionTreeRegressor().fit(frame, EFFECTS["region"])
    assert_array_equal(tree.predict(frame), EFFECTS["region"])
    assert tree.predict(frame[:1]) == EFFECTS["region"][0]


def test_recurring_whole_numerals_are_learned_as_codes_and_as_amounts():
    rng = np.random.default_rng(0)
    values = rng.integers(1, 200, 4000)
    frame = pd.DataFrame({"key": values.astype(str)})
    stump = committee.DecisionStumpRegressor()
    assert "key [number] <= 120.5" in stump.fit(frame, values > 120).to_text()
    assert stump.column_kinds_ == {"key": "category"}
    booster = build("GradientBoostingRegressor").fit(frame, values % 2)
    assert booster.score(frame, values % 2) > 0.95


def test_exact_contributions_treat_a_columns_features_as_one_player():
    model = build("GradientBoostingRegressor").fit(X, Y * EFFECTS["placed"] + X["placed"].dt.hour)
    background = X[:4]

    def coalition_value(known):
        row = NEW.iloc[0]
        return model.predict(background.assign(**{X.columns[i]: row.iloc[i] for i in known})).mean()

    found = analysis.feature_contributions(model, NEW[:1], background)
    assert found.is_exact
    assert_allclose(found.values[0], brute_force(coalition_value, len(KINDS)), atol=1e-6)
