"""What the package offers to an importer and to a type checker."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from mypy import api

ROOT = Path(__file__).parents[1]

USER_SCRIPT = """
import committee
from committee import RandomForestClassifier, analysis

reveal_type(RandomForestClassifier().predict_proba)
reveal_type(analysis.majority_vote_error(5, 0.1))
committee.RandomForrest
"""


def test_a_type_checker_sees_the_lazy_names(tmp_path):
    options = ["--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    method, value, misspelling, _ = api.run([*options, "-c", USER_SCRIPT])[0].splitlines()
    assert "-> numpy.ndarray" in method
    assert value.endswith('float"')
    assert 'no attribute "RandomForrest"' in misspelling


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, committee.analysis; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "committee.analysis" in loaded
    assert not {"numba", "numpy", "pandas", "sklearn"}.intersection(loaded)


# pandas imports pyarrow whenever it is installed, so `sys.modules` cannot show who asked for it.
FOREST_WITHOUT_HEAVY_LIBRARIES = """
import sys

class Uninstalled:
    def find_spec(self, name, path, target=None):
        if name not in ("pyarrow", "matplotlib"):
            return None
        frame = sys._getframe(1)
        while frame.f_globals["__name__"].startswith(("importlib", "_frozen_importlib")):
            frame = frame.f_back
        print(name, frame.f_globals["__name__"].partition(".")[0])
        raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Uninstalled())

import numpy as np
import pandas as pd
from committee import RandomForestClassifier

y = np.array(["ash", "oak"] * 20)
array = np.arange(40.0)[:, None] % 2
frame = pd.DataFrame({"area": array[:, 0], "soil": y, "site": pd.Categorical(y)})
for X in array, frame:
    forest = RandomForestClassifier(5, random_state=0).fit(X, y)
    assert (forest.predict(X) == y).all()
    assert forest.predict(X[:1]) == y[0]
"""


def test_a_forest_needs_neither_pyarrow_nor_matplotlib():
    command = [sys.executable, "-c", FOREST_WITHOUT_HEAVY_LIBRARIES]
    attempts = set(subprocess.check_output(command, text=True).splitlines())
    assert attempts == {"pyarrow pandas"}


def imported_packages(node):
    """The top-level packages that this syntax tree imports when it runs."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.level == 0:
        yield node.module.partition(".")[0]
    for child in ast.iter_child_nodes(node):
        yield from imported_packages(child)


def distribution_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [name for extra in project["optional-dependencies"].values() for name in extra]
    declared = set(map(distribution_name, project["dependencies"] + extras))
    declared.add("distributed")  # It is declared as an extra of Dask, which pins its version.
    declared.add("shap")  # Only the conversion to an object of its own imports it.
    distributions = packages_distributions()
    undeclared = {
        (package, path.relative_to(ROOT).as_posix())
        for path in (ROOT / "src").rglob("*.py")
        for package in imported_packages(ast.parse(path.read_bytes()))
        if package not in {*sys.stdlib_module_names, "committee"}
        and declared.isdisjoint(map(distribution_name, distributions.get(package, [package])))
    }
    assert not undeclared
