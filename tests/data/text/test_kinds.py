import uuid
from itertools import pairwise

import numpy as np
import pytest
from support.texts import LATIN, processors, reviews, vocabulary

from committee.data.text.kinds import text_kind

RNG = np.random.default_rng(0)
UUIDS = [str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(500)]
CODES = vocabulary(500, LATIN.upper() + "0123456789" * 2, 10).tolist()
WORDS = vocabulary(500).tolist()
PREFIXED = [f"{['AB', 'CD', 'XY'][number % 3]}-{number:04}" for number in range(500)]
CHINESE = vocabulary(60, "".join(map(chr, range(0x4E00, 0x4F00))), 2)

CASES = {
    "a few levels": (["red", "green", "light blue"], 50, "category"),
    "a few long levels": (reviews(5)[0], 50, "category"),
    "airports": (vocabulary(300, LATIN.upper(), 3), 20, "category"),
    "numbered stores": ([f"Store {number}" for number in range(300)], 20, "category"),
    "repeated ids": (UUIDS, 3, "category"),
    "a tiny table of words": (WORDS[:8], 1, "category"),
    "a small table of words": (WORDS[:50], 1, "category"),
    "processors": (processors()[0], 10, "label"),
    "repeated codes with a prefix": (PREFIXED, 10, "label"),
    "Chinese labels": ([a + b for a in CHINESE[:8] for b in CHINESE[8:16]], 10, "label"),
    "reviews": (reviews(300)[0], 1, "text"),
    "a tiny table of reviews": (reviews(8)[0], 1, "text"),
    "repeated reviews": (reviews(300)[0], 10, "text"),
    "Chinese reviews": (reviews(300, words=CHINESE, separator="")[0], 10, "text"),
    "names": ([f"{a} {b}" for a, b in pairwise(WORDS)], 1, "text"),
    "surnames": (WORDS, 1, "text"),
    "addresses": ([f"{n} {WORDS[n % 40]} Street" for n in range(500)], 1, "text"),
    "URLs": ([f"https://{WORDS[n % 9]}.org/{n}" for n in range(500)], 1, "text"),
    "codes with a prefix": (PREFIXED, 1, "text"),
    "codes with a joined prefix": ([code.replace("-", "") for code in PREFIXED], 1, "text"),
    "UUIDs with a prefix": ([f"{'AB'[n % 2]}_{UUIDS[n]}" for n in range(500)], 1, "text"),
    "serial numbers": ([f"C{number:05}" for number in range(500)], 1, "id"),
    "unpadded serial numbers": ([f"Order no. {number}" for number in range(500)], 1, "id"),
    "UUIDs": (UUIDS, 1, "id"),
    "short hashes": ([each[:8] for each in UUIDS], 1, "id"),
    "random codes": (CODES, 1, "id"),
    "random codes after a constant": ([f"cus_{code}" for code in CODES], 1, "id"),
    "digits and letters": ([f"{1000 + 7 * n}-{WORDS[n]}" for n in range(500)], 1, "id"),
    "no values": ([], 1, "category"),
}


@pytest.mark.parametrize("name", CASES)
def test_kind(name):
    values, n_repeats, kind = CASES[name]
    assert text_kind(list(values), np.full(len(values), n_repeats)) == kind
