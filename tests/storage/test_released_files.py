"""Files that the release 0.1.0 wrote must give the answers that it gave.

Nothing under `format_1` is ever edited. If a test here fails, a user's saved model has changed.
"""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support.released_files import (
    FOLDER,
    N_CALIBRATING,
    ask,
    command_output,
    estimator_of,
    references,
)
from support.serving import serve

from committee import save, to_onnx
from committee.pipeline import TrainedPipeline

REFERENCES = {each.name: each for each in references()}
FROM_COMMAND_LINE = [name for name, each in REFERENCES.items() if each.form == "file"]

# These hold scikit-learn members that docs/onnx.md does not list, so their export is refused.
NOT_EXPORTED = {"bag_trusted", "stack_plain_sklearn"}

pytestmark = pytest.mark.filterwarnings("ignore:.soil. has categories unseen in training")


@cache
def loaded(name):
    return REFERENCES[name].load()


def expected(name, step):
    with np.load(FOLDER / "expected" / f"{name}.npz") as arrays:
        keys = [key for key in arrays if key.startswith(f"{step}.")]
        return {key.removeprefix(f"{step}."): arrays[key] for key in keys}


def tolerance_of(name, step):
    # Another processor may add in another order and round exp and log differently, which moves
    # the last few digits of a float64.
    if not REFERENCES[name].is_float32:
        return 1e-9
    # Networks, kernels and neighbours work in float32. An older processor's BLAS routines moved
    # their predictions by up to 4e-5, and intervals and contributions, which combine several
    # predictions, by up to 1e-4.
    return 1e-4 if step == "predictions" else 5e-4


def assert_same(found, wanted, tolerance, where=""):
    """Floats must be close, and all else equal. A dictionary may have gained keys."""
    if isinstance(wanted, dict):
        for key in wanted:
            assert_same(found[key], wanted[key], tolerance, f"{where}/{key}")
    elif isinstance(wanted, list):
        for index, pair in enumerate(zip(found, wanted, strict=True)):
            assert_same(*pair, tolerance, f"{where}/{index}")
    else:
        assert np.shape(found) == np.shape(wanted), where
        if np.asarray(wanted).dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=where)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=where)


def check(name, step, model=None, tolerance=None):
    found = ask(step, REFERENCES[name], loaded(name) if model is None else model)
    wanted = expected(name, step)
    assert wanted
    assert_same(found, wanted, tolerance or tolerance_of(name, step), step)


def check_command(name, command, path, folder):
    wanted = json.loads((FOLDER / "expected" / f"{name}.json").read_text("utf-8"))[command]
    found = command_output(command, path, folder)
    if command == "explain":
        for said in (found, wanted):
            del said["notes"]  # Their wording is free to change.
            for kind in ("member", "column"):  # Rounding decides the order of equal parts.
                said[f"{kind}s"]["parts"].sort(key=lambda part, kind=kind: part[kind])
    assert_same(found, wanted, tolerance_of(name, command), command)


def test_every_file_is_listed():
    assert {each.path for each in REFERENCES.values()} == set(FOLDER.rglob("*.committee"))


@pytest.mark.parametrize("name", REFERENCES)
def test_it_predicts(name):
    check(name, "predictions")
    check(name, "attributes")


@pytest.mark.parametrize("name", REFERENCES)
def test_it_explains_by_member(name):
    check(name, "member_contributions")


@pytest.mark.parametrize("name", REFERENCES)
def test_it_explains_by_feature(name):
    check(name, "feature_contributions")


@pytest.mark.parametrize("name", REFERENCES)
def test_it_gives_intervals_or_sets(name):
    check(name, "intervals")


@pytest.mark.parametrize("name", [name for name, each in REFERENCES.items() if each.held_out])
def test_it_gives_intervals_or_sets_from_its_own_bags_or_folds(name):
    # A stack fits its combiner again without each fold, and the optimiser stops only near the best.
    is_optimised = REFERENCES[name].held_out == "out of fold" and not REFERENCES[name].is_float32
    check(name, "held_out_intervals", tolerance=1e-4 if is_optimised else None)


@pytest.mark.parametrize("name", [name for name in REFERENCES if expected(name, "bags")])
def test_its_seeds_give_the_same_bags(name):
    check(name, "bags")


@pytest.mark.parametrize("command", ["predict", "explain"])
@pytest.mark.parametrize("name", FROM_COMMAND_LINE)
def test_the_command_line_says_the_same(name, command, tmp_path):
    check_command(name, command, REFERENCES[name].path, tmp_path)


@pytest.mark.parametrize("name", REFERENCES)
def test_it_exports(name):
    reference, model = REFERENCES[name], estimator_of(loaded(name))
    if name in NOT_EXPORTED:
        with pytest.raises(TypeError, match="Cannot export"):
            to_onnx(model)
        return
    wanted = expected(name, "predictions")
    if reference.form == "file":  # The graph takes the file's columns, and derives a date's parts.
        X = reference.rows("new").astype({"day": "datetime64[s]"})
        X["start"] = pd.to_timedelta(X["start"] + ":00")
        X["share"] = X["share"].str.removesuffix("%").astype(float) / 100
    else:
        X = reference.X(model, "new")
    X = X.toarray() if reference.form == "sparse" else X
    predicted, *probabilities = serve(to_onnx(model), X[N_CALIBRATING:])
    if reference.target == "code":  # The graph spells labels as the file did: "01" for 1.
        predicted = predicted.astype(int)
    # docs/onnx.md promises no more than this of the members that work in float32.
    tolerance = 2e-3 if reference.is_float32 else 1e-9
    assert_same(predicted, wanted["predict"], tolerance)
    if "predict_proba" in wanted:
        assert_same(probabilities[0], wanted["predict_proba"], tolerance)


@pytest.mark.parametrize("name", REFERENCES)
def test_it_saves_and_loads_again(name, tmp_path):
    reference, path = REFERENCES[name], tmp_path / "again.committee"
    save(loaded(name), path)
    again = reference.load(path)
    before = ask("predictions", reference, loaded(name))
    assert_same(ask("predictions", reference, again), before, tolerance=0)
    check(name, "intervals", again)
    if expected(name, "bags"):
        check(name, "bags", again)
    if name in FROM_COMMAND_LINE:
        check_command(name, "predict", path, tmp_path)


@pytest.mark.parametrize("name", REFERENCES)
def test_it_has_a_repr(name):
    assert type(loaded(name)).__name__ in repr(loaded(name))


@pytest.mark.parametrize("name", REFERENCES)
def test_it_can_be_cloned(name):
    model = loaded(name)
    copy = clone(model)
    # What `committee fit` saved is cloned as its ensemble, since all the rest came from the fit.
    assert type(copy) is type(model.ensemble if isinstance(model, TrainedPipeline) else model)
    assert copy.get_params().keys() == model.get_params().keys()
