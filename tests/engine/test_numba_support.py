"""The engine with stock Numba, without a compiler, and beside other people's Numba code."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.experimental import jitclass
from numpy.testing import assert_array_equal

import committee
from committee.engine.grow.reweighting import AdaptiveWeights
from committee.engine.runtime import jit
from committee.engine.runtime.partition import partition
from committee.engine.runtime.team import Team


def run_python(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_the_internals_are_used_on_exactly_the_tested_versions():
    version = ".".join(numba.__version__.split(".")[:2])
    assert (version in jit.TESTED_NUMBA_VERSIONS) == jit.USES_NUMBA_INTERNALS


@pytest.mark.parametrize(
    "change",
    [
        "numba.__version__ = '0.999.0'",
        "del numba.core.caching.NullCache",
        "del numba.core.codegen.CPUCodeLibrary._optimize_final_module",
    ],
)
def test_an_unknown_version_or_a_missing_hook_leads_to_stock_numba(change):
    done = run_python(
        f"import sys, numba; {change}\n"
        "from committee.engine.runtime import jit\n"
        "print(jit.USES_NUMBA_INTERNALS, 'committee.engine.runtime.numba_internals' in sys.modules)"
    )
    assert done.stdout.split() == ["False", "False"], done.stderr


def use_what_stock_numba_does_differently():
    """Run tasks on a team, call a kernel unchecked, and permute lanes. Returns all the results."""
    rng = np.random.default_rng(0)
    labels, predicted = rng.integers(3, size=(2, 2600), dtype=np.int32)
    rows = AdaptiveWeights(2600, rng.random(2600), labels)
    errors = []
    with Team() as team:
        team.resize(3)
        for _ in range(20):
            errors.append(rows.error(predicted))
            rows.update(0.1)

    @numba.njit
    def run_partition(order, goes_right, scratch):
        return partition(order, goes_right, scratch)

    order = np.arange(100, dtype=np.uint32)
    goes_right = rng.integers(2, size=100, dtype=np.uint32)
    scratch = np.empty(108, np.uint32)
    call = jit.UncheckedCall(run_partition)
    sizes = [call(order, goes_right, scratch) for _ in range(2)]
    return np.concatenate([errors, rows.weight, order, sizes])


def test_stock_numba_gives_the_same_bits(tmp_path):
    output = tmp_path / "results.npy"
    done = run_python(
        "import runpy, numba, numpy\n"
        "numba.__version__ = '0.999.0'\n"
        f"test = runpy.run_path({__file__!r})\n"
        "assert not test['jit'].USES_NUMBA_INTERNALS\n"
        f"numpy.save({str(output)!r}, test['use_what_stock_numba_does_differently']())",
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert not done.stderr  # Numba warns if it cannot cache a kernel.
    assert_array_equal(np.load(output), use_what_stock_numba_does_differently())


def test_without_the_compiler_the_import_works_and_a_fit_names_the_setting():
    done = run_python(
        "from committee import RandomForestClassifier\n"
        "print('imported')\n"
        "RandomForestClassifier().fit([[0], [1]], [0, 1])",
        NUMBA_DISABLE_JIT="1",
    )
    assert done.stdout.strip() == "imported"
    assert done.stderr.splitlines()[-1].startswith("RuntimeError: NUMBA_DISABLE_JIT is set")


def test_a_failing_import_shows_its_cause():
    done = run_python("import numba; del numba.njit\nfrom committee import RandomForestClassifier")
    message = done.stderr.splitlines()[-1]
    assert message.startswith("ImportError: Importing committee.RandomForestClassifier failed")
    assert "'numba' has no attribute 'njit'" in message


def test_an_unknown_name_is_still_an_attribute_error():
    assert not hasattr(committee, "NoSuchEstimator")


def test_other_numba_code_compiles_after_a_fit():
    committee.DecisionStumpRegressor().fit([[1], [2]], [1, 2])

    @jitclass([("value", numba.int64)])
    class Box:
        def __init__(self, value):
            self.value = value

    @numba.njit
    def with_object_mode():
        with numba.objmode(length="int64"):
            length = len("abc")
        return length

    namespace = {}
    exec("def without_a_module(x): return x", namespace)

    assert Box(1).value == 1
    assert with_object_mode() == 3
    assert numba.njit(namespace["without_a_module"])(2) == 2
