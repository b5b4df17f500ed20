"""The files that `write_reference_files.py` wrote at each release must give the same outputs."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from storage.nested_files import TRUSTED, assert_predicts_as_released
from storage.write_reference_files import write
from support.released_files import FOLDER, ask, output, references

from committee import load

REFERENCES = {each.name: each for each in references()}

pytestmark = pytest.mark.filterwarnings("ignore:.soil. has categories unseen in training")


def check_folder(folder):
    paths = sorted(folder.glob("*.committee"))
    assert paths
    for path in paths:
        # The automatic committee's dense members are float32, and BLAS differs between machines.
        tolerance = 1e-4 if path.stem.startswith("Committee") else 1e-9
        model, expected = load(path), np.load(path.with_suffix(".npy"))
        np.testing.assert_allclose(output(model), expected, tolerance, tolerance, err_msg=path.stem)
        assert repr(clone(model))
        getattr(model, "estimators_samples_", None)  # This compares the checksum of the bags.
    for path in folder.glob("resaved/*.committee"):
        reference = REFERENCES[path.stem]
        tolerance = 1e-4 if reference.is_float32 else 1e-9
        with np.load(FOLDER / "expected" / f"{path.stem}.npz") as expected:
            for method, found in ask("predictions", reference, reference.load(path)).items():
                wanted = expected[f"predictions.{method}"]
                if wanted.dtype.kind == "f":
                    np.testing.assert_allclose(found, wanted, tolerance, tolerance)
                else:
                    np.testing.assert_array_equal(found, wanted)
    for path in folder.glob("nested/*.committee"):
        assert_predicts_as_released(path.stem, load(path, TRUSTED[path.stem]))


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("format_[0-9]")), ids=lambda path: path.name
)
def test_reference_files_still_open(folder):
    check_folder(folder)


def test_the_present_format_would_pass(tmp_path):
    write(tmp_path / "format")
    check_folder(tmp_path / "format")
