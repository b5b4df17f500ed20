"""Name an option in a message as the caller writes it: `sep=` in Python, or as a flag.

A message calls `option` while it is built. No finished text is ever searched or changed, so a
user's own text in it stays as it is.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

OptionValue: TypeAlias = bool | str | list[str] | None
OptionSpelling: TypeAlias = Callable[[str, OptionValue], str]


def _as_keyword(parameter: str, value: OptionValue) -> str:
    return f"{parameter}=" if value is None else f"{parameter}={value!r}"


_spelling: ContextVar[OptionSpelling] = ContextVar("option_spelling", default=_as_keyword)


def option(parameter: str, value: OptionValue = None) -> str:
    """How the caller sets this Python parameter, to this value if one is given.

    >>> option("skip_rows"), option("header", False)
    ('skip_rows=', 'header=False')
    """
    return _spelling.get()(parameter, value)


def command_option(parameter: str, value: OptionValue = None) -> str | None:
    """The flag for a setting that only the commands have, or None for a caller in Python."""
    return None if _spelling.get() is _as_keyword else option(parameter, value)


@contextmanager
def options_spelled(spelling: OptionSpelling) -> Iterator[None]:
    """In this block, and on this thread, `option` calls `spelling`."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
