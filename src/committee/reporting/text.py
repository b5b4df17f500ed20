"""Format names and numbers for people to read, on a terminal or a page."""

import math
import re
from numbers import Integral

# Numbers outside this range are written with an exponent.
_MIN_PLAIN_NUMBER = 1e-5
_MAX_PLAIN_NUMBER = 1e12
# These are the control characters, the line separators and the marks that reorder text.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_TITLES = {
    "log_loss": "log loss",
    "auc": "AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "f1": "F1",
}


def escape_controls(text: object) -> str:
    r"""The text with its control characters escaped, so that they cannot act on a terminal.

    >>> print(escape_controls("\x1b[31mred"))
    \x1b[31mred
    """
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def metric_title(key: str) -> str:
    """A score's name as it is usually written."""
    return _TITLES.get(key, key.replace("_", " "))


def number(value: float, like: float = 0, sign: str = "") -> str:
    """Three digits of a number, or as many decimals as `like` gets, with a real minus sign.

    >>> [number(0.5), number(52318.4), number(2e-7), number(1200), number(0.004, like=25)]
    ['0.500', '52,318', '2.00e\N{MINUS SIGN}07', '1,200', '0.0']
    """
    size = float(f"{abs(like or value):.2e}")  # Rounding first gives 0.9999 the decimals of 1.
    if math.isnan(value):
        return "\N{EN DASH}"
    if not size or (isinstance(value, Integral) and not like):
        text = f"{int(value):,}"
    elif _MIN_PLAIN_NUMBER <= size < _MAX_PLAIN_NUMBER:
        n_decimals = max(0, 2 - math.floor(math.log10(size)))
        text = f"{value:{sign}z,.{n_decimals}f}"
    else:
        text = f"{value:{sign}.2e}"
    return text.replace("-", "\N{MINUS SIGN}")


def percent(share: float) -> str:
    return "\N{EN DASH}" if math.isnan(share) else f"{share:.1%}"
