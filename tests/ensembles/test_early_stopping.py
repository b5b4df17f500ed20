from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from committee import LogitBoostClassifier
from committee.core.splitters import validation_split
from committee.data.dataset import Dataset
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.ensembles.boosting.early_stopping import EarlyStopping, ValidationArguments, hold_out


def dataset_of(labels, weight=None):
    X = pd.DataFrame({"row": np.arange(len(labels)), "other": 0.5})
    return Dataset(Table(Schema.of(X), X), Target.of_labels(labels), weight)


def model(**settings):
    defaults = {"n_iter_no_change": 5, "validation_fraction": 0.2, "tol": 0.0}
    methods = {"_target": Target.of_labels, "_score_text": lambda data: data}
    schema = dataset_of([0, 1]).table.schema
    return SimpleNamespace(schema_=schema, **methods, **defaults | settings)


@pytest.mark.parametrize("seed", range(5))
def test_sorted_rows_are_shuffled_and_each_class_gives_its_share(seed):
    labels = np.repeat([0, 1, 2], [700, 250, 50])
    training, held = validation_split(dataset_of(labels), 0.2, seed)
    assert sorted([*training, *held]) == list(range(1000))
    assert np.bincount(labels[held]) == pytest.approx([140, 50, 10], abs=1)
    assert held[labels[held] == 0].mean() == pytest.approx(350, abs=60)
    assert held.tolist() != validation_split(dataset_of(labels), 0.2, seed + 1)[1].tolist()


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("grouped", [False, True])
def test_groups_stay_whole_and_no_class_leaves_training(seed, grouped):
    rng = np.random.default_rng(seed)
    labels = np.concatenate([rng.integers(3, size=200), [3, 4, 4]])
    groups = rng.integers(30, size=len(labels)) if grouped else np.arange(len(labels))
    training, held = validation_split(
        replace(dataset_of(labels), groups=groups if grouped else None), 0.7, seed
    )
    assert set(labels[training]) == set(labels)
    assert not set(groups[training]) & set(groups[held])
    assert len(set(groups[held])) == round(0.7 * len(set(groups)))


def test_dataset_of_weight_zero_change_nothing():
    labels = np.arange(90) % 2
    weight = (np.arange(90) % 3 > 0).astype(float)
    kept = np.flatnonzero(weight)
    with_zeros = validation_split(dataset_of(labels, weight), 0.2, 0)
    for part, without in zip(
        with_zeros, validation_split(dataset_of(labels[kept]), 0.2, 0), strict=True
    ):
        assert part.tolist() == kept[without].tolist()


def test_nothing_is_held_out_unless_asked():
    rows = dataset_of([0, 1] * 10)
    assert hold_out(model(n_iter_no_change=None), rows, 0.2, 0, ValidationArguments()) == (
        rows,
        None,
    )
    split = hold_out(model(), rows, 0.2, 0, ValidationArguments())
    assert [part.n_rows for part in split] == [16, 4]


def test_given_rows_are_read_as_the_training_rows_were():
    X_val = pd.DataFrame({"other": [1.0, 2.0, 3.0], "row": [7, 8, 9]})
    settings = model(class_weight={"ash": 1, "elm": 1, "oak": 10})
    rows = dataset_of(["ash", "elm", "oak"])
    given = ValidationArguments(X_val, ["oak", "elm", "elm"], [2, 3, 0])
    training, held = hold_out(settings, rows, settings.validation_fraction, 0, given)
    assert training is rows
    assert held.table.numbers.tolist() == [[7, 1], [8, 2]]
    assert held.target.values.tolist() == [2, 1]
    assert held.weight.tolist() == [20, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X_val": np.zeros((1, 2))}, "both X_val and y_val"),
        ({"X_val": dataset_of([0]).table.source, "y_val": [5]}, "labels that y lacks"),
        ({"X_val": dataset_of([0]).table.source, "y_val": [0, 1]}, "y_val has 2"),
        ({"groups": [1, 2]}, "one label a row"),
        ({"groups": ["a", None, "b", "b"]}, "missing labels"),
        ({"groups": [1, 1, 1, 1]}, "cannot hold anything out of 1 group"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        LogitBoostClassifier(n_iter_no_change=5).fit(np.zeros((4, 2)), [0, 1, 0, 1], **arguments)


def test_small_gains_count_once_they_add_up_to_tol():
    steady, stalled = EarlyStopping(3, tol=0.25), EarlyStopping(3, tol=0.35)
    losses = [1.0, 0.9, 0.8, 0.7]
    assert not any(steady.update(loss) for loss in losses)
    assert [stalled.update(loss) for loss in losses] == [False, False, False, True]
    assert stalled.n_rounds_to_keep == 4


def test_without_a_limit_every_round_is_kept():
    stopping = EarlyStopping(None, tol=0.0)
    assert not any(stopping.update(loss) for loss in range(50))
    assert stopping.n_rounds_to_keep == 50
