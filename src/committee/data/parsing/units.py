"""What the text around a numeral means: a sign, a multiplier, a currency or a unit."""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

PERCENT = "%"

_CURRENCY_CODES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS INR ISK "
    "JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RSD RUB SAR SEK "
    "SGD THB TRY TWD UAH USD VND ZAR"
)
_CURRENCY_WORDS = "kr Kr Rs Rp RM Ksh KSh zł Kč Ft lei TL 円 元 원 Euro euro euros"
CURRENCY_NAMES = tuple(f"{_CURRENCY_CODES} {_CURRENCY_WORDS}".split())
_SAME_CURRENCY = {
    **{"€": "EUR", "Euro": "EUR", "euro": "EUR", "euros": "EUR", "£": "GBP", "US$": "USD"},
    **{"R$": "BRL", "₹": "INR", "₽": "RUB", "zł": "PLN", "Kč": "CZK", "Kr": "kr"},
}
_SYMBOLS = "".join(
    each for each in map(chr, range(0x20D0)) if unicodedata.category(each) == "Sc"
).replace("$", r"\$")
CURRENCY = rf"(?:[A-Z]{{0,3}}[{_SYMBOLS}]|(?:{'|'.join(CURRENCY_NAMES)})(?![^\W\d])\.?)"
_BEFORE = re.compile(rf"(?P<outer>[-+(]?) ?(?P<currency>{CURRENCY})? ?(?P<inner>[-+(]?) ?")
_AFTER = re.compile(
    rf"\.?(?P<inner>[-)]?) ?(?:(?P<multiplier>[kKmMbB]|[bBmM]n|MM) ?(?={CURRENCY})|"
    rf"(?P<scale>[kKM]) (?=\w))?(?P<currency>{CURRENCY})? ?(?P<word>.*?) ?(?P<outer>[-)]?)[*†‡]*"
)
# A second word with a capital belongs to a name, as in 12 Oak St, unless the first is Sq.
_WORD = re.compile(
    r"%|\"|(?i:sq\.? \w+\.?)|"
    r"(?:[^\W\d_]|[°/])(?:[^\W\d_]|[°/.^]|[23]\b|100(?=km))*(?: [a-z]+\.?)?"
)
_ORDINAL = re.compile(r"(?i)st|nd|rd|th|er|e|ème|º|ª|°\.|[ap]\.?m\.?")  # And hours of the day.
_CASE_MATTERS = re.compile(r"[mM](W|Wh|V|A|Pa|J|Ω)?|B|[kKMGT]b(ps|/s)?")
_MIN_PLURAL_LENGTH = 4

# These scale a plain number or an amount of money. Credits are positive and debits negative.
_MULTIPLIERS = {
    **dict.fromkeys(("k", "thousand"), 10**3),
    **dict.fromkeys(("M", "m", "mn", "mm", "mio", "million"), 10**6),
    **dict.fromkeys(("B", "b", "bn", "billion"), 10**9),
    **{"cr": 1, "dr": -1},
}
# Alone in a column, these are more likely metres, millimetres and crores.
_ALSO_UNITS = ("m", "mm")

# Each line has the units of one quantity, with their spellings and their exact sizes.
_QUANTITIES = (
    {"mg": "0.001", "g gm gram": "1", "kg kgs kilogram": "1000", "lb lbs": "453.59237"},
    {"mm": "0.001", "cm": "0.01", "m meter metre": "1", "km kms": "1000"}
    | {'in inch inche "': "0.0254", "ft feet": "0.3048", "mi mile": "1609.344"},
    {"ml cc": "1", "cl": "10", "l liter litre": "1000"},
    {"ms": "0.001", "s sec second": "1", "min minute": "60", "h hr hrs hour": "3600"}
    | {"day": "86400", "week": "604800"},
    {"month": "1", "year yr yrs": "12"},
    {"B byte": "1", "kB": "1e3", "MB": "1e6", "GB": "1e9", "TB": "1e12"},
    {"W": "1", "kW": "1e3", "MW": "1e6"},
    {"Wh": "1", "kWh": "1e3", "MWh": "1e6"},
    {"Hz": "1", "kHz": "1e3", "MHz": "1e6", "GHz": "1e9"},
    {"lac lakh": "1", "cr crore": "100"},
)
_SIZES = {
    spelling: (quantity, Fraction(size))
    for quantity, units in enumerate(_QUANTITIES)
    for spellings, size in units.items()
    for spelling in spellings.split()
}
_OTHER_UNITS = "hp bhp ps nm rpm mph km/h kmph kmpl mpg oz sqft m2 m² °C °F mAh psi kcal px"
_KNOWN_UNITS = frozenset([*_SIZES, *_OTHER_UNITS.split()])
_USUAL_CASE = {unit.lower(): unit for unit in _KNOWN_UNITS if not _CASE_MATTERS.fullmatch(unit)}


class Affix(NamedTuple):
    """The meaning of the text before and after a numeral."""

    factor: int = 1  # The sign, and any multiplier that stands before a unit.
    currency: str = ""
    word: str = ""  # A unit or a multiplier, in one spelling for all its cases and its plural.

    @property
    def unit(self) -> str:
        """The unit, if the word is taken as one and not as a multiplier."""
        return f"{self.currency} {self.word}".strip()

    @property
    def is_multiple(self) -> bool:
        return self.word in _MULTIPLIERS

    @property
    def likely_unit(self) -> str:
        """The unit that a column of such values alone would have."""
        is_multiple = self.is_multiple and (self.currency or self.word not in _ALSO_UNITS)
        return self.currency if is_multiple else self.unit

    @property
    def may_be_code(self) -> bool:
        """Whether a label may well look like this, as 3B and 12 Oak do."""
        if self.currency or self.word in ("", PERCENT):
            return False
        return len(self.word) == 1 or self.word not in _KNOWN_UNITS

    def factor_to(self, unit: str) -> Fraction | None:
        """What turns the numeral into a number of that unit, or None if nothing does exactly.

        A numeral with no unit is taken to have the column's. A column with no unit takes amounts
        of money and percentages, which are numbers that a spreadsheet has formatted.
        """
        if self.unit == PERCENT and unit in ("", PERCENT):
            return Fraction(self.factor, 100)
        if self.unit in ("", unit):
            return Fraction(self.factor)
        if self.unit in _SIZES and unit in _SIZES:
            (quantity, size), (wanted_quantity, wanted_size) = _SIZES[self.unit], _SIZES[unit]
            return self.factor * size / wanted_size if quantity == wanted_quantity else None
        is_money = bool(re.fullmatch(CURRENCY, unit)) and self.currency in ("", unit)
        if (is_money or not unit) and (self.is_multiple or not self.word):
            return Fraction(self.factor * _MULTIPLIERS.get(self.word, 1))
        return None


@lru_cache(maxsize=1024)
def read_affix(before: str, after: str) -> Affix | None:
    """The meaning of the text around a numeral. None if it makes a label, as in A12 or 2nd.

    >>> read_affix("-€", "K"), read_affix("", " Years"), read_affix("Room ", "")
    (Affix(factor=-1, currency='EUR', word='k'), Affix(factor=1, currency='', word='year'), None)
    """
    start, end = _BEFORE.fullmatch(before), _AFTER.fullmatch(after)
    if start is None or end is None:
        return None
    signs = start["outer"] + start["inner"] + end["inner"] + end["outer"]
    if signs not in ("", "+", "-", "()"):
        return None
    word = end["word"]
    if word and (not _WORD.fullmatch(word) or _ORDINAL.fullmatch(word)):
        return None
    factor = -1 if signs in ("-", "()") else 1
    if multiplier := end["multiplier"] or end["scale"]:
        factor *= _MULTIPLIERS[multiplier.lower()]
    currency = (end["currency"] or start["currency"] or "").rstrip(".")
    return Affix(factor, _SAME_CURRENCY.get(currency, currency), _one_spelling(word))


def _one_spelling(word: str) -> str:
    if _CASE_MATTERS.fullmatch(word):
        return word
    word = word.lower().replace(".", "").replace(" ", "")
    is_plural = len(word) >= _MIN_PLURAL_LENGTH and "/" not in word
    word = word.removesuffix("s") if is_plural else word
    return _USUAL_CASE.get(word, word)
