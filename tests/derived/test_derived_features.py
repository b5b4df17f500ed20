"""What `DerivedFeatures` finds, what it leaves out, and the forms that it takes and gives."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from support.combinations import awkward_firms, firms
from threadpoolctl import threadpool_limits

from committee import DerivedFeatures, GradientBoostingRegressor
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.derived import derivation
from committee.derived.formulas import Arithmetic, Statistic
from committee.derived.levels import N_FOLDS, SMOOTHING, Folds


def derive(**parameters):
    return DerivedFeatures(random_state=0, **parameters)


def found(X, y, **fit_params):
    return derive().fit(X, y, **fit_params).derived_names_.tolist()


@pytest.fixture(scope="module")
def fitted():
    return derive().fit(*firms())


@estimator_checks.parametrize_with_checks([derive()])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_the_checks_of_names_and_containers(check):
    getattr(estimator_checks, check)("DerivedFeatures", derive())


def test_it_finds_a_ratio_an_id_and_a_cross(fitted):
    expected = {"debt / assets", "mean target by client", "mean target by town & trade"}
    assert expected <= set(fitted.derived_names_)


def test_a_booster_gains_from_them():
    booster = GradientBoostingRegressor(n_estimators=60, random_state=0)
    plain = booster.fit(*firms()).score(*firms(seed=1))
    derived = make_pipeline(derive(), booster).fit(*firms()).score(*firms(seed=1))
    assert 1 - derived < (1 - plain) / 2


def test_it_grows_a_pair_into_a_triple():
    X = np.random.default_rng(0).lognormal(size=(3000, 6))
    names = found(X, X[:, 0] - X[:, 1] > X[:, 2])
    assert sorted(re.findall(r"x\d", names[0])) == ["x0", "x1", "x2"]


def test_it_finds_an_identity_among_many_columns():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2000, 40))
    y = rng.random(2000) < 0.1
    X[:, 31] = X[:, 7] * np.where(y, 1, rng.normal(1, 0.01, 2000))
    assert found(X, y)[0] in ("x7 - x31", "x7 / x31")


def test_it_finds_counts_and_ratios_to_a_mean():
    rng = np.random.default_rng(0)
    shop = rng.permutation(np.repeat(np.arange(900), rng.integers(1, 8, 900)))
    y = np.bincount(shop)[shop] + rng.normal(0, 3, len(shop))
    assert "count by shop" in found(pd.DataFrame({"shop": shop}), y)
    town = rng.integers(100, size=3000)
    relative = rng.uniform(0.5, 1.5, 3000)
    X = pd.DataFrame({"town": town, "rent": rng.lognormal(0, 0.5, 100)[town] * relative})
    assert "rent / mean rent by town" in found(X, relative)


def test_it_finds_rows_that_repeat_in_all_but_one_column():
    rng = np.random.default_rng(0)
    rows = rng.integers(700, size=2000)
    X = np.column_stack([rng.integers(4, size=(700, 8))[rows], rng.random(2000)])
    names = found(X, rng.normal(size=700)[rows] + rng.normal(0, 0.3, 2000))
    assert names[0].count("&") >= 5
    assert "x8" not in names[0]


@pytest.mark.parametrize("kind", ["values", "rare class", "classes"])
def test_noise_gains_nothing(kind):
    X, _ = firms(1000)
    draws = np.random.default_rng(5).random(1000)
    y = {"values": draws, "rare class": draws < 0.05, "classes": (4 * draws).astype(int)}[kind]
    assert found(X, y) == []


def test_many_classes_get_a_mean_each():
    X, values = firms()
    y = np.array(["low", "middle", "high"])[np.digitize(values, [-1, 1])]
    assert "mean class middle by client" in found(X, y)
    codes = np.digitize(values, [-1, 1])
    assert "mean target by client" in derive(target_type="regression").fit(X, codes).derived_names_


def test_groups_and_copies_cannot_vouch_for_themselves():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(200), 5)
    X = pd.DataFrame({"patient": patient, "dose": rng.random(1000)})
    y = rng.normal(size=200)[patient]
    assert "mean target by patient" in found(X, y)
    assert found(X, y, groups=patient) == []
    assert found(X.assign(dose=rng.random(200)[patient]), y) == []


def test_rows_of_weight_zero_change_no_new_row():
    X, y = firms()
    weight = np.arange(2000) % 4
    expected = derive().fit(X, y, weight).transform(X)
    assert derive().fit(X, np.where(weight, y, 1e6), weight).transform(X).equals(expected)


def dataset(X, y, weight=None, groups=None):
    return Dataset(Table(Schema.of(X), X), Target.of_numbers(y), weight, groups)


def test_statistics_are_those_of_the_other_folds():
    X, y = firms(300)
    rng = np.random.default_rng(0)
    weight = rng.random(300)
    weight /= weight.mean()
    groups = rng.integers(100, size=300)
    data = dataset(X, y, weight, groups)
    formulas = [Statistic("target", (4, 5)), Statistic("count", (4,)), Statistic("ratio", (4,), 0)]
    learned, out_of_fold = derivation.fit_derivation(formulas, data, seed=0, n_threads=1)
    folds = Folds.of(data, data.split_units, seed=0).of_row
    assert pd.Series(folds).groupby(groups).nunique().max() == 1

    def expected(row, is_used, is_earlier):
        def mean(values, is_alike):
            prior = np.average(values[is_used], weights=weight[is_used])
            own = weight * is_used * is_alike
            return (own @ values + SMOOTHING * prior) / (own.sum() + SMOOTHING)

        town = (X["town"] == X["town"][row]).to_numpy()
        trade = (X["trade"] == X["trade"][row]).to_numpy()
        count = weight[town & is_used].sum() / (1 if is_used.all() else 1 - 1 / N_FOLDS)
        debt = X["debt"].to_numpy()
        return mean(y, town & trade & is_earlier), count, debt[row] / mean(debt, town)

    for_new_rows = learned.compute(data.table.numbers, n_threads=1)
    for row in range(0, 300, 15):
        assert_allclose(out_of_fold[:, row], expected(row, folds != folds[row], folds < folds[row]))
        assert_allclose(for_new_rows[:, row], expected(row, np.ones(300, bool), True))


def test_no_bit_of_a_mean_depends_on_the_rows_own_target():
    X, y = firms(300)
    formulas = [Statistic("target", (3,))]
    _, before = derivation.fit_derivation(formulas, dataset(X, y), seed=0, n_threads=1)
    y[7] += 0.1
    _, after = derivation.fit_derivation(formulas, dataset(X, y), seed=0, n_threads=1)
    assert before[0, 7] == after[0, 7]


def test_trees_cannot_decode_the_targets_of_their_training_rows():
    """They fit them no better than by columns of noise. Leave-one-out means would give away all."""
    rng = np.random.default_rng(0)
    shop = rng.integers(40, size=4000)
    y = (rng.random(4000) < rng.uniform(0.2, 0.8, 40)[shop]).astype(float)
    widened = derive().fit_transform(pd.DataFrame({"shop": pd.Categorical(shop)}), y)
    assert "mean target by shop" in widened
    booster = GradientBoostingRegressor(n_estimators=100, learning_rate=0.3)
    noise = widened.assign(**{name: rng.random(4000) for name in widened.columns[1:]})
    assert booster.fit(widened, y).score(widened, y) < booster.fit(noise, y).score(noise, y)


def test_a_model_keeps_only_its_commonest_levels(monkeypatch):
    monkeypatch.setattr(derivation, "_MAX_LEVELS", 2)
    data = dataset(np.repeat([[1.0], [2.0], [3.0]], [10, 5, 20], axis=0), np.arange(35))
    learned, _ = derivation.fit_derivation([Statistic("count", (0,))], data, seed=0, n_threads=1)
    assert_allclose(learned.compute(np.array([[1.0], [2.0], [3.0]]), n_threads=1), [[10, 0, 20]])


def test_names_are_formulas_that_give_the_values():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    formulas = [Arithmetic((2, 0, 1), (first, second)) for first in "+-*/" for second in "+-*/"]
    _, values = derivation.fit_derivation(formulas, dataset(X, X["a"]), seed=0, n_threads=1)
    assert_allclose(values, [X.eval(formula.name("abc")) for formula in formulas])


def test_the_own_columns_and_the_index_are_kept(fitted):
    X = awkward_firms().set_axis(range(100, 160))
    widened = fitted.transform(X)
    assert widened.columns.tolist() == [*X, *fitted.derived_names_]
    assert widened["debt"].equals(X["debt"])
    assert widened["town"].dtype == "category"
    assert widened["town"][[109, 110]].tolist() == [-1, -1]


def test_finite_rows_stay_finite(fitted):
    X = awkward_firms().dropna(subset=["assets", "client"])
    assert np.isfinite(np.asarray(fitted.transform(X), np.float32)).all()


@pytest.mark.parametrize("model", [Ridge(), HistGradientBoostingRegressor(max_iter=30)])
def test_the_models_of_scikit_learn_take_the_result(model):
    with threadpool_limits(1):  # OpenMP's threads are very slow on busy cores.
        assert make_pipeline(derive(), model).fit(*firms()).score(*firms(seed=1)) > 0.7


def test_containers_and_threads_change_no_bit(many_cores, monkeypatch):
    monkeypatch.setattr(derivation, "_MIN_ROWS_FOR_THREADS", 0)
    X, y = firms()
    expected = derive(n_jobs=1).fit_transform(X, y)
    assert derive(n_jobs=3).fit_transform(pl.from_pandas(X), y).equals(expected)
    as_polars = derive().set_output(transform="polars").fit_transform(X, y)
    assert_array_equal(as_polars["debt / assets"], expected["debt / assets"])
    numbers = X.to_numpy()[:, :4].astype(float)
    dense = derive().fit_transform(numbers, y)
    assert dense.shape[1] > 4
    assert_array_equal(derive().fit_transform(sparse.csr_array(numbers), y).toarray(), dense)


def test_it_takes_the_time_between_two_dates():
    rng = np.random.default_rng(0)
    ordered = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=1500), "D")
    days = rng.integers(10, size=1500)
    X = pd.DataFrame({"sent": ordered + pd.to_timedelta(days, "D"), "ordered": ordered})
    assert found(X, days > 4)[0] in ("sent - ordered", "sent / ordered")


def test_limits_and_constraints_are_obeyed(fitted):
    first = derive(max_features=2).fit(*firms()).derived_names_
    assert first.tolist() == fitted.derived_names_[:2].tolist()
    names = derive(monotonic_cst={"debt": 1}).fit(*firms()).derived_names_
    assert len(names)
    assert not any("debt" in name for name in names)


@pytest.mark.parametrize("parameters", [{"max_features": -1}, {"target_type": "binary"}])
def test_bad_parameters_are_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        derive(**parameters).fit(*firms(100))


@pytest.mark.parametrize("column", [np.nan, 1.0, np.inf, 1e300, "same"])
@pytest.mark.parametrize("is_constant", [False, True])
def test_columns_and_targets_without_information(column, is_constant):
    X, y = firms(300)
    y = np.ones(300) if is_constant else y
    assert found(pd.DataFrame({"only": [column] * 300}), y) == []
    X = X.assign(first=column, second=column)
    assert not any("first" in name for name in found(X, y))
