"""Regular expressions on Arrow strings.

Arrow compiles its pattern anew in each call, which takes far longer than matching a few strings.
Those go to Python's `re`, so every pattern must mean the same to both.
"""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.engine.runtime.arrays import Mask

_MAX_FEW_STRINGS = 64
_MAX_FEW_BYTES = 2048  # Unlike Arrow, `re` may take more than linear time on a long string.


def matches(strings: pa.Array, pattern: str) -> Mask:
    """Which strings hold the pattern. A null does not."""
    if not _are_few(strings):
        found = pc.match_substring_regex(strings, pattern)
        return found.fill_null(False).to_numpy(zero_copy_only=False)
    search = _compile(pattern).search
    return np.array([each is not None and bool(search(each)) for each in strings.to_pylist()], bool)


def extract(strings: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Each named group's text. It is null for a string that does not match, and else never."""
    if not _are_few(strings):
        groups = pc.extract_regex(strings, pattern)
        return dict(zip((field.name for field in groups.type), groups.flatten(), strict=True))
    compiled = _compile(pattern)
    found = [None if each is None else compiled.search(each) for each in strings.to_pylist()]
    return {
        name: pa.array([each and (each[name] or "") for each in found], pa.string())
        for name in compiled.groupindex
    }


def _are_few(strings: pa.Array) -> bool:
    return len(strings) <= _MAX_FEW_STRINGS and strings.nbytes <= _MAX_FEW_BYTES


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
