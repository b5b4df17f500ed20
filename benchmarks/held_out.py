"""Write tables that no setting was chosen on, for `race.py`.

python benchmarks/held_out.py FOLDER
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_digits, make_friedman1, make_hastie_10_2
from statsmodels import datasets


def tables():
    yield "digits", *load_digits(return_X_y=True)
    yield "hastie", *make_hastie_10_2(60_000, random_state=0)
    yield "friedman", *make_friedman1(30_000, 15, noise=1, random_state=0)
    visits = datasets.randhie.load_pandas()
    yield "randhie", visits.exog, visits.endog
    survey = datasets.fair.load_pandas()
    jobs = dict.fromkeys(["occupation", "occupation_husb"], "category")
    yield "fair", survey.exog.astype(jobs), survey.endog > 0
    voters = datasets.anes96.load_pandas()
    yield "anes96", voters.exog, voters.endog


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, X, y in tables():
        pd.DataFrame(X).rename(columns=str).assign(target=y).to_parquet(folder / f"{name}.parquet")
