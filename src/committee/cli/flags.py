"""The flag that stands for a Python parameter, for the messages that the library builds."""

import shlex

from committee.io.option_names import OptionValue

_RENAMED = {"trusted": "--trust", "max_bytes": "--max-gib"}
_WHEN_FALSE = {"header": "--no-header", "day_first": "--month-first"}


def as_flag(parameter: str, value: OptionValue) -> str:
    """What to type to set the parameter, to this value if one is given.

    >>> as_flag("skip_rows", None), as_flag("header", False), as_flag("trusted", ["a.B", "c.D"])
    ('--skip-rows', '--no-header', '--trust a.B --trust c.D')
    """
    flag = _RENAMED.get(parameter, "--" + parameter.replace("_", "-"))
    if value is None or value is True:
        return flag
    if value is False:
        return _WHEN_FALSE[parameter]
    if isinstance(value, str):
        return f"{flag} {value!r}"
    # A list may come from a file, and the user will paste these flags into a shell.
    return " ".join(f"{flag} {shlex.quote(each)}" for each in value)
