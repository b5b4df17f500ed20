"""Bounds that stand among numbers, such as a laboratory's <5 and the open top of 90+."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from committee.data.parsing.numbers import to_ascii
from committee.data.parsing.patterns import extract, matches
from committee.data.parsing.quantities import split_quantities
from committee.data.parsing.value_format import ValueFormat
from committee.engine.runtime.arrays import Floats, Mask

_COMPARISON = "^(?:[<>]=?|[≤≥]) ?"
_OPEN_TOP = r"^(?P<number>.*\d[kKM%]?) ?\+(?P<unit>\D*)$"
# A strict bound is passed by this share of it, which float32 keeps and few measurements resolve.
_RELATIVE_STEP = 1e-3


def are_comparisons(strings: pa.Array) -> Mask:
    """Which strings start with a sign such as <. Unlike 2+, those are never grades or labels."""
    return matches(to_ascii(strings), _COMPARISON)


def parse_bounds(strings: pa.Array, value_format: ValueFormat) -> Floats:
    """A number for each bound, which sorts rightly among the exact values. Other text is NaN.

    >>> in_grams = ValueFormat("number", unit="g")
    >>> parse_bounds(pa.array(["<5", "> 2 kg", ">=7", "90+", "low"]), in_grams)
    array([   4.995, 2002.   ,    7.   ,   90.   ,      nan])
    """
    strings = to_ascii(strings)
    top = extract(strings, _OPEN_TOP)
    limits = pc.if_else(
        are_comparisons(strings),
        pc.replace_substring_regex(strings, _COMPARISON, ""),
        pc.binary_join_element_wise(top["number"], top["unit"], ""),
    )
    if limits.null_count == len(limits):
        return np.full(len(strings), np.nan)
    quantities = split_quantities(limits)
    magnitudes = quantities.magnitudes(value_format.decimal or ".")
    values = quantities.convert(magnitudes, value_format.unit)
    if value_format.needs_unit:
        values[quantities.is_bare] = np.nan
    direction = matches(strings, "^>[^=]").astype(float) - matches(strings, "^<[^=]")
    sizes = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
    return values + direction * _RELATIVE_STEP * sizes
