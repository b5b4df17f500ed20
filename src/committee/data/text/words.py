"""Split text in any script into words.

Saved models hold hashes of what these functions return, so they are part of the file format.
"""

import re
import unicodedata

MAX_CHARACTERS = 10_000  # The rest of a longer text gives no words.
_MAX_WORD_LENGTH = 40  # A longer run of letters, such as a phrase in Thai, gives several words.

# The ranges are spelled out because `\w` leaves out the vowel signs of Indic scripts and of Thai.
SYMBOLS = (
    r"\x00-/:-@\[-`{-\xbf\xd7\xf7"  # Latin punctuation.
    r"\u060c\u061b\u061f\u06d4\u0964\u0965"  # Arabic and Indic punctuation.
    r"\u2000-\u2bff\u3000-\u303f\ufe00-\ufe0f"  # General and CJK punctuation, and symbols.
    r"\U0001f000-\U0001faff"  # Emoji.
)
# Chinese and Japanese have no spaces, so each of their characters is taken as a word.
IDEOGRAPHS = r"\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = re.compile(rf"[^0-9{SYMBOLS}{IDEOGRAPHS}]{{1,{_MAX_WORD_LENGTH}}}|[0-9]+|[^ ]")
DIGITS = re.compile(r"[0-9]+")


def normalise(text: str) -> str:
    """The text in lower case, with single spaces, and with one spelling of each character.

    >>> normalise("  Große\\tTASSE ")
    'grosse tasse'
    """
    if not text.isascii():
        # Encoding replaces lone surrogates, which could not be hashed.
        text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode())
    return " ".join(text.casefold().split())


def text_length(text: str) -> int:
    """The number of characters. A number counts as one, or a serial number would show its size.

    >>> text_length("ab-7"), text_length("ab-1234")
    (4, 4)
    """
    return len(DIGITS.sub("0", text))


def split_words(text: str) -> list[str]:
    """The runs of letters, the runs of digits and the other characters of a normalised text.

    >>> split_words("8gb, 很好")
    ['8', 'gb', ',', '很', '好']
    """
    return _WORD.findall(text, 0, MAX_CHARACTERS)
