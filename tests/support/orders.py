"""A table that has every kind of column."""

import numpy as np
import pandas as pd

SENTENCE = "the parcel came on a day when we were out and so it was left next door by them"
FILLER = SENTENCE.split()
KINDS = {
    "placed": "date",
    "weight": "number",
    "region": "category",
    "review": "text",
    "order": "id",
    "wait": "duration",
}


def orders(n_rows, seed):
    """A table, and the part that each column plays in its target."""
    rng = np.random.default_rng(seed)
    placed = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(10_000, size=n_rows), "h")
    weight = rng.uniform(1, 3, n_rows).round(2)
    region = rng.choice(["North", "north ", "NORTH", "South", "south"], n_rows)
    is_pleased = rng.random(n_rows) < 0.5
    review = [
        " ".join(
            [*rng.choice(FILLER, 9), "lovely" if pleased else "broken", *rng.choice(FILLER, 3)]
        )
        for pleased in is_pleased
    ]
    X = pd.DataFrame(
        {
            "placed": placed,
            "weight": [f"{value} kg" for value in weight],
            "region": region,
            "review": review,
            "order": [f"A{seed}{number:05}" for number in range(n_rows)],
            "wait": pd.to_timedelta(rng.integers(3600, size=n_rows), "s"),
        }
    )
    effects = {
        "placed": placed.day_of_week >= 4,
        "weight": weight > 2,
        "region": np.char.startswith(np.char.lower(region), "s"),
        "review": is_pleased,
    }
    return X, {name: np.asarray(effect, float) for name, effect in effects.items()}
