"""What the package offers to an importer and to a type checker."""

import subprocess
import sys

from mypy import api

USER = """
import committee
from committee import RandomForestClassifier, analysis

reveal_type(RandomForestClassifier().predict_proba)
reveal_type(analysis.majority_vote_error(5, 0.1))
committee.RandomForrest
"""


def test_a_type_checker_sees_the_lazy_names(tmp_path):
    options = ["--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    method, value, slip, _ = api.run([*options, "-c", USER])[0].splitlines()
    assert "numpy.float64" in method
    assert value.endswith('float"')
    assert 'no attribute "RandomForrest"' in slip


def test_importing_the_package_loads_no_heavy_library():
    script = "import sys, committee.analysis; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "committee.analysis" in loaded
    assert not {"numba", "numpy", "pandas", "sklearn"}.intersection(loaded)
