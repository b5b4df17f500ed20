import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.estimators import build
from support.texts import reviews, vocabulary

import committee
from committee.analysis import feature_contributions, word_contributions

WORDS = vocabulary(303)
TEXTS, Y = reviews(206)
X = pd.DataFrame({"size": np.arange(206) % 7, "review": TEXTS})
NEW = X[197:203]  # Three training texts, and three others.


def assert_adds_up(model, found, rows, column=1):
    expected = feature_contributions(model, rows).values[:, column].reshape(len(rows), -1)
    assert_allclose(found.drop(columns="word").groupby("row").sum(), expected, atol=1e-9)


MODELS = {
    "forest": lambda: build("RandomForestClassifier"),
    "booster": lambda: build("GradientBoostingClassifier"),
    "regressor": lambda: build("GradientBoostingRegressor"),
    "tree": lambda: build("DecisionTreeClassifier"),
    "stack": lambda: build("StackingClassifier"),
    "committee": lambda: build("CommitteeClassifier"),
    "bag of boosters on some columns": lambda: committee.BaggingClassifier(
        build("GradientBoostingClassifier"), n_estimators=6, max_features=1, random_state=0
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_deciding_word_comes_first_and_rows_add_up(name):
    model = MODELS[name]().fit(X[:200], Y[:200])
    found = word_contributions(model, NEW)
    assert_adds_up(model, found, NEW)
    for (_, words), text, y in zip(found.groupby("row"), NEW["review"], Y[197:203], strict=True):
        assert sorted(words["word"]) == sorted({*text.split(), "[rest]"})
        values = words.iloc[:-1, -1].to_numpy()
        if values.any():  # A tree may need only the absence of the other class's word.
            assert words["word"].iloc[0] == WORDS[y]
            assert np.sign(values[0]) == 2 * y - 1
    assert found[found["word"] != "[rest]"].iloc[:, -1].any()


def test_unknown_words_and_missing_texts_get_nothing():
    model = build("GradientBoostingRegressor").fit(X, Y)
    rows = pd.DataFrame({"size": [1, 2, 3], "review": [None, f"{WORDS[1]} 007", "???"]})
    found = word_contributions(model, rows, column="review")
    assert found["word"].tolist() == ["[rest]", WORDS[1], "007", "[rest]", "?", "[rest]"]
    assert found["value"][[2, 4]].tolist() == [0, 0]
    assert_adds_up(model, found, rows)


def test_several_classes_and_columns():
    texts, y = reviews(300, n_classes=3)
    rows = pd.DataFrame({"title": texts[::-1], "review": texts})
    model = build("RandomForestClassifier").fit(rows, np.array(["a", "b", "c"])[y])
    found = word_contributions(model, rows[:2], column=1)
    assert list(found) == ["row", "word", "a", "b", "c"]
    assert found.iloc[0, 2:].argmax() == y[0]
    assert_adds_up(model, found, rows[:2])
    for column in None, "size", 2:
        with pytest.raises(ValueError, match=r"one of the columns of text, \['title', 'review'\]"):
            word_contributions(model, rows[:2], column=column)


def test_a_model_without_text_is_refused():
    model = build("RandomForestClassifier").fit(X[["size"]], Y)
    with pytest.raises(ValueError, match="no column of the kind"):
        word_contributions(model, NEW[["size"]])
