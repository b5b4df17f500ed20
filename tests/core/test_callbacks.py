import pickle
from copy import deepcopy

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.callback import FitCallback, ProgressBar, with_callbacks
from sklearn.model_selection import GridSearchCV

from committee.core.callbacks import Progress, ProgressMixin


class Counter(ProgressMixin, BaseEstimator):
    def __init__(self, n_rounds=3, last=None, verbose=0):
        self.n_rounds, self.last, self.verbose = n_rounds, last, verbose

    @with_callbacks
    def fit(self, X=None, y=None, sample_weight=None):
        done = []
        with Progress(
            self, self.n_rounds, X, y, lambda: {"count_": len(done)}, sample_weight=sample_weight
        ) as progress:
            for index in progress:
                done.append(index)
                progress.note(train_loss=1 / len(done))
                if index == self.last:
                    break
        self.count_ = len(done)
        return self

    def score(self, X, y):
        return self.count_


class Recorder(FitCallback):
    def __init__(self, stop_at=None):
        self.events, self.stop_at = [], stop_at

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"{context.task_name}(")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"{fitted_estimator.count_})")
        return fitted_estimator.count_ == self.stop_at


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("n_rounds", "last", "stop_at"), [(2, None, None), (9, 1, None), (9, None, 2)]
)
def test_every_task_that_begins_ends(n_rounds, last, stop_at, routing):
    recorder = Recorder(stop_at)
    with config_context(enable_metadata_routing=routing):
        model = Counter(n_rounds, last).set_callbacks(recorder).fit(sample_weight=np.ones(2))
    assert " ".join(recorder.events) == "setup fit( round( 1) round( 2) 2) teardown"
    assert model.count_ == 2


@pytest.mark.parametrize("copier", [clone, deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_its_callbacks_for_every_fit(copier):
    model = copier(Counter(9).set_callbacks(Recorder(stop_at=2)))
    assert [model.fit().count_, model.fit().count_] == [2, 2]
    assert model.set_callbacks().fit().count_ == 9


def test_a_fit_without_callbacks_makes_no_context(monkeypatch):
    monkeypatch.setattr(Counter, "_init_callback_context", None)
    assert Counter().fit().count_ == 3
    assert Counter().set_callbacks(Recorder()).set_callbacks().fit().count_ == 3


def test_a_search_shows_its_progress_bar_for_our_rounds(capsys):
    search = GridSearchCV(Counter(), {"n_rounds": [2]}, cv=2).set_callbacks(ProgressBar(None))
    search.fit(np.zeros((4, 1)), np.zeros(4))
    assert "Counter" in capsys.readouterr().out


@pytest.mark.parametrize(("verbose", "rounds"), [(0, []), (1, [3]), (2, [1, 2, 3])])
def test_verbose_lines(capsys, monkeypatch, verbose, rounds):
    monkeypatch.setattr("committee.core.callbacks._SECONDS_BETWEEN_LINES", np.inf)
    Counter(verbose=verbose).fit()
    lines = [line.rpartition(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert lines == [f"Counter {done}/3, train loss {1 / done:.5g}" for done in rounds]
