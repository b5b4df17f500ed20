"""Numbers with a unit, a currency or a multiplier: 58.2 bhp, R$ 1.234,50, 698.6K and 12.50 DR."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.data.parsing.numbers import parse_numerals, to_ascii
from committee.data.parsing.patterns import extract, matches
from committee.data.parsing.units import CURRENCY_NAMES, PERCENT, Affix, read_affix
from committee.engine.runtime.arrays import Floats, Mask

# A point after a letter ends an abbreviation, as in Rs.500.
_PARTS = (
    r"^(?P<before>\D{0,8}[A-Za-z]\.|\D{0,9}?)"
    r"(?P<numeral>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?$))(?P<after>.{0,20})$"
)
_CURRENCY = rf"[A-Z]{{0,3}}\p{{Sc}}|{'|'.join(CURRENCY_NAMES)}"
_ACCOUNTING_ZERO = rf"^(?:({_CURRENCY}) *-|- *({_CURRENCY}))$"
_PADDING = r"\s\s+|\n"
_NUMERAL_PLACE = "\n"  # No affix holds this character.
_MAX_ROUNDING_ERROR = 1e-15
_MAX_COMPARED_UNITS = 10


class Quantities(NamedTuple):
    """Strings, each split into a numeral and the text around it, of which a column has few."""

    numerals: pa.Array
    affixes: list[Affix | None]  # The last is None, for the strings that have no numeral.
    codes: NDArray[np.integer]  # Each string's position in `affixes`.

    def where(self, chosen: list[bool]) -> Mask:
        """Which strings have one of the chosen affixes."""
        return np.array(chosen)[self.codes]

    @property
    def is_bare(self) -> Mask:
        """Which strings are numerals with no unit or multiplier."""
        return self.where([each is not None and not each.unit for each in self.affixes])

    def magnitudes(self, mark: str) -> Floats:
        """The numerals' values under that decimal mark, or NaN where the string is no quantity."""
        is_quantity = self.where([each is not None for each in self.affixes])
        return np.where(is_quantity, parse_numerals(self.numerals, mark), np.nan)

    def convert(self, magnitudes: Floats, unit: str) -> Floats:
        """The values in that unit, or NaN where they have one that cannot be converted."""
        factors = [each and each.factor_to(unit) for each in self.affixes]
        numerators = np.array([each.numerator if each else np.nan for each in factors], float)
        denominators = np.array([each.denominator if each else 1 for each in factors], float)
        with np.errstate(over="ignore", invalid="ignore"):
            values = magnitudes * numerators[self.codes] / denominators[self.codes]
            # In floats, 1.1K would miss 1100 by a bit.
            whole = np.round(values)
            is_whole = np.abs(values - whole) <= _MAX_ROUNDING_ERROR * np.abs(values)
        return np.where(is_whole & (np.abs(numerators) > 1)[self.codes], whole, values)

    def count_affixes(self, counts: NDArray[np.intp]) -> Counter[Affix]:
        """The number of rows with each affix, given that of each string. Signs are left out."""
        totals = np.bincount(self.codes % len(self.affixes), counts, len(self.affixes))
        found: Counter[Affix] = Counter()
        for affix, total in zip(self.affixes, totals, strict=True):
            if affix is not None and total:
                found[affix._replace(factor=1)] += int(total)
        return found


def split_quantities(strings: pa.Array) -> Quantities:
    """Excel's accounting format writes zero as a dash beside the currency, and that is read too."""
    strings = to_ascii(strings)
    if matches(strings, r"^\D*-\D*$").any():
        strings = pc.replace_substring_regex(strings, _ACCOUNTING_ZERO, r"\1\2 0")
    if matches(strings, _PADDING).any():
        strings = pc.replace_substring_regex(strings, _PADDING, " ")
    before, numerals, after = extract(strings, _PARTS).values()
    around = pc.binary_join_element_wise(before, after, _NUMERAL_PLACE).dictionary_encode()
    affixes = [read_affix(*each.split(_NUMERAL_PLACE)) for each in around.dictionary.to_pylist()]
    return Quantities(numerals, [*affixes, None], around.indices.fill_null(-1).to_numpy())


def choose_unit(found: Counter[Affix]) -> str:
    """The unit into which most rows can be converted; among equals, the one that most rows have."""
    written: Counter[str] = Counter()
    for affix, count in found.items():
        written[affix.likely_unit] += count
    n_bare = found[Affix()]
    formats = {affix.currency or affix.word for affix in found if is_formatted(affix)}
    # Where most numbers are bare, nothing says that they have the unit of the few others.
    candidates = {"", *written} if 2 * n_bare <= found.total() else {"", *formats}
    if formats:
        candidates.remove("")

    def merit(unit: str) -> tuple[int, int]:
        n_converted = sum(count for affix, count in found.items() if affix.factor_to(unit))
        return n_converted, written[unit]

    likeliest = sorted(candidates, key=lambda unit: (-written[unit], unit))
    return max(likeliest[:_MAX_COMPARED_UNITS], key=merit)


def is_formatted(affix: Affix) -> bool:
    """Whether it is money or a percentage, which a spreadsheet may show with or without a sign."""
    return bool(affix.currency) or affix.word == PERCENT
