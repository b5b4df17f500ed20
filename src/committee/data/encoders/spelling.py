"""Tell which spellings of a category are the same but for case or spacing."""

import re
import unicodedata

_SPACE_OUTSIDE_NUMBERS = re.compile(r"(?<!\d) | (?!\d)")


def tidied(text: str) -> str:
    """The text with composed accents, single spaces, and none at its ends."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def spelling_key(text: str) -> str:
    """What all spellings of one category share. A space between two digits still counts.

    >>> spelling_key(" iPhone  12"), spelling_key("IPHONE12"), spelling_key("Block 1 2")
    ('iphone12', 'iphone12', 'block1 2')
    """
    return key_of_tidied(tidied(text))


def key_of_tidied(text: str) -> str:
    key = text.casefold()
    return _SPACE_OUTSIDE_NUMBERS.sub("", key) if " " in key else key
