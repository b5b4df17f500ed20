import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from storage.archives import manifest_of, rewrite, tagged
from support.estimators import NAMES
from support.released_files import LABELS, VALUES, X, fitted, output

import committee
from committee import load, save

HERE = Path(__file__).parent
NUMBERS = X[["size", "year"]].fillna(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.committee"


@pytest.mark.parametrize("name", NAMES)
def test_every_estimator_comes_back_with_the_same_bits(name, path):
    model = fitted(name)
    save(model, path)
    copy = load(path)
    assert repr(copy) == repr(model)
    assert copy.schema_ == model.schema_
    assert output(copy).tobytes() == output(model).tobytes()
    np.testing.assert_array_equal(copy.predict(X), model.predict(X), strict=True)
    refitted = clone(copy).fit(X, LABELS if "Classifier" in name else VALUES)
    np.testing.assert_array_equal(output(refitted), output(model))


def test_nested_models_with_plain_external_members_need_no_trust(path):
    line = make_pipeline(StandardScaler(), LogisticRegression())
    bag = committee.BaggingClassifier(line, n_estimators=3, random_state=np.random.RandomState(1))
    members = [("bag", bag), ("done", FrozenEstimator(clone(line).fit(NUMBERS, LABELS)))]
    model = committee.StackingClassifier(members, cv=KFold(3)).fit(NUMBERS, LABELS)
    save(model, path)
    copy = load(path)
    assert output(copy, NUMBERS).tobytes() == output(model, NUMBERS).tobytes()
    assert copy.estimators[0][1].random_state.rand() == bag.random_state.rand()


def test_other_external_members_load_only_when_trusted(path):
    model = committee.BaggingClassifier(SVC(), n_estimators=2).fit(NUMBERS, LABELS)
    save(model, path)
    with pytest.raises(ValueError, match=r"trusted=\['sklearn.svm._classes.SVC'\]"):
        load(path)
    assert output(load(path, [SVC]), NUMBERS).tobytes() == output(model, NUMBERS).tobytes()


def test_what_could_not_be_loaded_is_not_saved(path):
    path.write_bytes(b"earlier")
    member = make_pipeline(FunctionTransformer(lambda X: X), LogisticRegression())
    with pytest.raises(TypeError, match="no lambda"):
        save(committee.BaggingClassifier(member), path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"earlier"]


def test_a_truncated_or_flipped_file_is_refused_or_reads_the_same(path):
    model = fitted("GradientBoostingRegressor")
    save(model, path)
    whole, rng, n_refused = path.read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(len(whole), size=150):
        path.write_bytes(whole[:at])
        with pytest.raises(ValueError, match="damaged"):
            load(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :])
        try:
            copy = load(path)
        except ValueError:
            n_refused += 1
        else:  # The bit was in a timestamp or the like.
            assert output(copy).tobytes() == output(model).tobytes()
    assert n_refused > 75


def test_a_file_edited_in_a_zip_program_is_refused(path):
    save(committee.BaggingRegressor(), path)
    rewrite(path, lambda manifest: manifest["objects"][-1]["state"].update(n_estimators=3), True)
    with pytest.raises(ValueError, match="altered after it was saved"):
        load(path)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda manifest: manifest.update(format_version=3, objects=None), "format 3"),
        (lambda manifest: manifest["objects"][-1].update(tag="ranker"), "'ranker'"),
        (lambda manifest: manifest["objects"][-1].update(version=99), "version 99"),
        (lambda manifest: manifest["objects"].append({"type": "set2", "arguments": []}), "'set2'"),
    ],
)
def test_a_file_from_a_later_version_names_that_version(change, reason, path):
    save(committee.BaggingRegressor(), path)
    rewrite(path, lambda manifest: manifest["versions"].update(committee="7.3.1"))
    rewrite(path, change)
    with pytest.raises(
        ValueError, match=rf"another version of committee \(7.3.1.*{reason}"
    ) as info:
        load(path)
    assert "damaged" not in str(info.value)


@pytest.mark.parametrize("kind", ["AttributeError", "ImportError", "OSError", "ValueError"])
def test_a_broken_dependency_is_not_blamed_on_the_file(kind, path):
    save(fitted("RandomForestRegressor"), path)
    path.with_name("numba.py").write_text(f"raise {kind}('Numba is broken')")
    program = "import committee, sys; committee.load(sys.argv[1])"
    command = [sys.executable, "-c", program, path]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True)
    assert "Numba is broken" in done.stderr.splitlines()[-1]
    assert "damaged" not in done.stderr


@pytest.mark.parametrize("name", ["RandomForestRegressor", "StackingClassifier"])
def test_an_edited_count_of_columns_is_refused(name, path):
    save(fitted(name), path)
    whole, objects = path.read_bytes(), manifest_of(path)["objects"]
    positions = [at for at, each in enumerate(objects) if "n_columns" in each.get("state", ())]
    assert len(positions) >= 3
    for at in positions:
        path.write_bytes(whole)
        rewrite(path, lambda m, at=at: m["objects"][at]["state"].update(n_columns=2**31 - 1))
        with pytest.raises(ValueError, match="n_columns"):
            load(path)


@pytest.mark.parametrize(
    "name",
    [
        "pathlib.Path",
        "sklearn.svm.SVC",
        "committee.__main__.main",
        "committee.io.reader.Path",
        "committee.io.reader.Reader",
        "committee.io.reader.read_table",
    ],
)
def test_only_listed_classes_are_built(path, name):
    save(committee.BaggingRegressor(), path)
    rewrite(path, lambda manifest: manifest["objects"][-1].update({"tag": name}))
    with pytest.raises(ValueError, match="which this version does not know"):
        load(path)


def test_nothing_may_stand_in_for_the_checked_trees(path):
    def swap(manifest):
        (trees,) = tagged(manifest, "trees")
        trees.update(tag="linear_input", version=1)

    save(fitted("DecisionTreeRegressor"), path)
    rewrite(path, swap)
    with pytest.raises(ValueError, match="not of the class Trees"):
        load(path)


def test_sizes_are_checked_before_anything_is_unpacked(path):
    save(fitted("DecisionTreeRegressor"), path)
    with zipfile.ZipFile(path) as archive:
        name = archive.namelist()[0]
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    np.lib.format.write_array_header_1_0(header, claim)
    rewrite(path, **{name: header.getvalue()})
    with pytest.raises(ValueError, match="not the size that it claims"):
        load(path)
    rewrite(path, **{name: bytes(2_000_000)})
    with pytest.raises(ValueError, match="over the limit of 1,000,000"):
        load(path, max_bytes=10**6)


def test_members_shared_exponentially_are_refused(path):
    model = committee.DecisionStumpRegressor()
    for _ in range(30):
        model = committee.VotingRegressor([("a", model), ("b", model)])
    save(model, path)
    with pytest.raises(ValueError, match="objects, or nests"):
        load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
def test_altered_contents_never_crash_or_hang_the_process(tmp_path):
    command = [sys.executable, "-m", "storage.fuzz", tmp_path, "600"]
    done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-300:] + done.stderr[-2000:]
    counts = json.loads(done.stdout.splitlines()[-1])
    assert counts["refused"] > 50
    assert counts["predicted"] > 50


def test_no_entry_is_dated_by_the_clock_or_the_environment(path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")  # Python 3.14 reads it, and a zip cannot hold it.
    save(committee.DecisionTreeRegressor().fit(NUMBERS, VALUES), path)
    with zipfile.ZipFile(path) as archive:
        assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}
