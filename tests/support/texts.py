"""Generated texts whose words decide a target."""

import numpy as np

LATIN = "abcdefghijklmnopqrstuvwxyz"


def vocabulary(n_words=300, alphabet=LATIN, word_length=6):
    letters = np.random.default_rng(99).choice(list(alphabet), (n_words, word_length))
    return np.array(["".join(word) for word in letters])


def reviews(n_rows, seed=0, n_classes=2, words=None, separator=" ", n_filler=11):
    """Texts of random words, and a class that one word of each gives away: `words[y]`."""
    rng = np.random.default_rng(seed)
    words = vocabulary(300 + n_classes) if words is None else words
    y = rng.permutation(n_rows) % n_classes
    chosen = np.column_stack([y, rng.integers(n_classes, len(words), (n_rows, n_filler))])
    texts = [separator.join(row) for row in words[rng.permuted(chosen, axis=1)]]
    return np.array(texts, object), y


def processors(n_labels=120, seed=0):
    """Distinct labels such as "Intel Core i5 7200U 2.3GHz", and a price that their parts add to."""
    rng = np.random.default_rng(seed)
    families = {"Intel Core i3": 0, "Intel Core i5": 2, "Intel Core i7": 4, "AMD Ryzen": 3}
    series = {"U": 0, "HQ": 2, "Y": -1}
    prices = {}
    while len(prices) < n_labels:
        family, suffix = rng.choice(list(families)), rng.choice(list(series))
        label = f"{family} {rng.integers(30, 90)}00{suffix} {rng.uniform(1, 3.5):.1f}GHz"
        prices[label] = families[family] + series[suffix]
    return np.array(list(prices), object), np.array(list(prices.values()), float)
