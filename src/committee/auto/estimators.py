"""The estimators that search for their own members and blend them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.callback import with_callbacks

from committee.auto.budget import (
    MAX_USEFUL_THREADS,
    ComputeBudget,
    Deadline,
    default_seconds,
    is_tiny,
)
from committee.auto.candidate import Candidate, TableShape
from committee.auto.constraints import monotone_candidates, with_loss
from committee.auto.context import SearchContext
from committee.auto.extra_members import extra_candidates
from committee.auto.families import CandidateFactory
from committee.auto.leaderboard import LeaderboardColumns, leaderboard_frame
from committee.auto.objective import Objective
from committee.auto.portfolio import make_candidates
from committee.auto.recipe import Recipe, max_shuffles
from committee.auto.schedule import max_search_steps, replay, search
from committee.auto.scorers import Scorer, without_scorer_warnings
from committee.auto.selection import HeldOutFold, select_ensemble
from committee.auto.trials import Step, Trial
from committee.auto.variants import VariantFactory, Variants, draw_numbers
from committee.core.base import Classifier, Ensemble, Regressor
from committee.core.callbacks import Progress, ProgressMixin
from committee.core.contracts import HeldOutPredictions
from committee.core.leakage import check_frozen_members
from committee.core.parameters import ParameterError, check_number, draw_seeds
from committee.core.splitters import CVLike
from committee.data.dataset import Dataset
from committee.data.groups import time_ranks
from committee.data.table import Table
from committee.data.targets import Target
from committee.data.types import ColumnKinds, MonotonicConstraints, RandomStateLike, TableLike
from committee.data.weights import weigh_classes
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.out_of_fold import OutOfFold
from committee.ensembles.stacking.stacking import StackedEnsemble
from committee.parallel.executor import count_executor_threads
from committee.parallel.native_threads import limit_blas

_SHARED_DOCS = """time_budget : float, optional
        Seconds for `fit`, which ends sooner if more work would not help. Without it the work
        follows from the table's size, and the result from the seed alone.
    cv : int, float, splitter or list of splits, optional
        The members' shared folds, as in stacking. By default 4 to 10, or a holdout of a table that
        is large for its budget.
    recipe : dict, optional
        An earlier fit's `recipe_`, which gives the same model again from the same rows. Its seed
        takes the place of `random_state`.
    extra_members : list of (str, estimator), optional
        Estimators of your own, which are fitted on the same folds and compete for weight. They
        receive X in the form in which you pass it.
    monotonic_cst : array of -1, 0 and 1, or dict by column name, optional
        The direction in which the prediction, or the second class's probability, may move. Only
        members that can keep to it are tried.
    column_kinds : dict, optional
        The kinds of some columns, by name or position, in place of those inferred: "number",
        "date", "duration", "category", "exact category", "label", "text" or "id".
    n_jobs : int, optional
        Threads; all cores by default.
    random_state : int, RandomState or None, default=0
    verbose : int, default=0
        1 prints progress about every second; 2, after every stage of every member.

    Attributes
    ----------
    leaderboard_ : pandas.DataFrame
        The out-of-fold metric, weight and seconds of the committee and of every member tried.
    recipe_ : dict
        The seed, the folds, and how far and how often each member was trained.
    stack_ : StackingClassifier or StackingRegressor
        The members that were kept, and their blend.
    estimators_ : sequence
        Those members.
    member_names_ : tuple of str
    held_out_ : tuple of (train, test, predicted)
        By fold, the predictions behind the committee's score."""


class _Committee(ProgressMixin, Ensemble):
    __metadata_request__fit: ClassVar = {"groups": True, "times": True}

    time_budget: float | None
    metric: str | Scorer
    cv: CVLike
    recipe: Mapping[str, object] | None
    extra_members: Sequence[tuple[str, BaseEstimator]] | None
    monotonic_cst: MonotonicConstraints
    random_state: RandomStateLike
    stack_: StackedEnsemble
    board_: LeaderboardColumns
    held_out_: tuple[HeldOutFold, ...]
    member_names_: tuple[str, ...]
    out_of_fold_: OutOfFold
    recipe_: dict[str, object]

    @with_callbacks
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """Train members for as long as it pays, and blend them.

        After Ctrl-C the best committee so far is fitted before `KeyboardInterrupt` goes on.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            It may hold missing values, categories and text.
        y : array of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            Rows with the same label stay in one fold.
        times : array of shape (n_samples,), optional
            Numbers or dates. Members are then judged on later rows than they learned from.
        """
        started = time.perf_counter()
        self._check_parameters()
        data = self._read(X, y, sample_weight, groups, times)
        shape = TableShape.of(data)
        objective = Objective.of(self.metric, self._quantile_level(), data)
        factory = CandidateFactory(shape, objective.is_robust)
        own = self._own_candidates(factory, objective, data)
        candidates = [*own, *self._extra_candidates(factory, data)]
        seconds = self._nominal_seconds(shape, candidates[0])
        recipe = self._first_recipe(seconds, shape, candidates)
        is_quick = self.time_budget is None and is_tiny(shape)
        context = self._search_context(
            data, objective, recipe, 1 if is_quick else max_shuffles(shape)
        )
        variants = Variants(
            lambda numbers: self._own_candidates(
                VariantFactory(shape, objective.is_robust, recipe.seed, numbers), objective, data
            )
        )
        candidates += [variants.named(name) for name in recipe.stages if draw_numbers(name)]
        trials = [Trial(candidate, context) for candidate in candidates]
        steps: Iterator[Step]
        if self.recipe is not None:
            steps = replay(trials, context, recipe)
            max_steps = recipe.n_steps
        else:
            budget = (
                ComputeBudget(seconds)
                if self.time_budget is None
                else Deadline(started + self.time_budget, context)
            )
            steps = search(trials, context, budget, None if is_quick else variants)
            max_steps = max_search_steps(candidates, context, has_variants=not is_quick)

        def fitted_so_far() -> dict[str, object] | None:
            has_begun = any(trial.has_begun for trial in trials)
            return self._fitted_attributes(trials, context, recipe) if has_begun else None

        progress = Progress(self, max_steps, X, y, fitted_so_far, sample_weight=sample_weight)
        # BLAS gets one thread, so that the number of threads changes no bit.
        with limit_blas(1), context.with_executor(), progress:
            try:
                for _ in zip(progress, steps, strict=False):
                    losses = [trial.best.loss for trial in trials if trial.has_begun]
                    progress.note(best_loss=min(losses))
                self._set_fitted(fitted_so_far())
            except KeyboardInterrupt:
                self._set_fitted(fitted_so_far())
                raise
        return self

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """The committee's row allows for its having been chosen on the same folds."""
        self._check_fitted()
        return leaderboard_frame(self.board_)

    def _check_parameters(self) -> None:
        check_number("time_budget", self.time_budget, 0, closed="neither", optional=True)
        if self.time_budget is not None and self.recipe is not None:
            raise ParameterError("A recipe fixes the work to be done. Set time_budget=None.")

    def _quantile_level(self) -> float | None:
        return None

    def _member_names(self) -> tuple[str, ...]:
        return self.member_names_

    def _with_members(self, positions: Indices, training: Table | None) -> Ensemble:
        """The result is a plain stack, since the search's records describe all the members."""
        return self.stack_._with_members(positions, training)

    def _was_fitted_on(self, target: Target) -> bool:
        return self.out_of_fold_.is_of(target)

    def _held_out_predictions(self, data: Dataset) -> HeldOutPredictions | None:
        if not (self.held_out_ and self.out_of_fold_.is_valid_for(data)):
            return None
        rows = np.concatenate([fold.test for fold in self.held_out_])
        predicted = np.vstack([fold.predicted for fold in self.held_out_])
        return HeldOutPredictions(rows, predicted, "out of fold")

    def _read(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        times: ArrayLike | None,
    ) -> Dataset:
        data = self._start_fit(X, y, sample_weight, groups)
        if data.task.n_classes == 1:
            raise ValueError("A committee needs two classes or more, and y has only one class.")
        if self.metric == "balanced_accuracy":
            data = replace(data, weight=weigh_classes("balanced", data.target, data.weight))
        return replace(data, groups=data.group_codes, times=time_ranks(times, data.n_rows))

    def _own_candidates(
        self, factory: CandidateFactory, objective: Objective, data: Dataset
    ) -> list[Candidate]:
        candidates = [with_loss(each, objective) for each in make_candidates(factory)]
        return monotone_candidates(candidates, self.monotonic_cst, data)

    def _extra_candidates(self, factory: CandidateFactory, data: Dataset) -> list[Candidate]:
        if self.extra_members is None:
            return []
        taken = [each.name for each in make_candidates(factory)]
        extras = extra_candidates(self.extra_members, data, taken)
        for extra in extras:
            check_frozen_members(extra.estimator, data)
        return monotone_candidates(extras, self.monotonic_cst, data)

    def _reads_features(self) -> bool:
        return False

    def _nominal_seconds(self, shape: TableShape, first: Candidate) -> float:
        """The work that the fit may do, summed over its threads."""
        if self.time_budget is None:
            return default_seconds(shape, first)
        n_threads = count_executor_threads(self._n_threads())
        return self.time_budget * min(n_threads, MAX_USEFUL_THREADS)

    def _first_recipe(
        self, seconds: float, shape: TableShape, candidates: Sequence[Candidate]
    ) -> Recipe:
        """The seed, folds and rows of this fit. It has stages only if the user gave some."""
        seed = int(draw_seeds(self.random_state, 1)[0])
        recipe = Recipe.within(seconds, shape, first=candidates[0], seed=seed)
        return recipe if self.recipe is None else recipe.overridden_by(self.recipe, candidates)

    def _search_context(
        self, data: Dataset, objective: Objective, recipe: Recipe, n_shuffles: int
    ) -> SearchContext:
        is_shuffled = data.times is None and (self.cv is None or isinstance(self.cv, Real))
        if self.recipe is not None:
            n_shuffles = max(recipe.shuffles.values(), default=1)
        return SearchContext(
            data,
            recipe.folds(self.cv, data),
            reshuffled=recipe.reshuffled_folds(self.cv, data, n_shuffles),
            # Other folds may never train on some rows, such as the latest.
            refits=not is_shuffled,
            max_rows=recipe.most_rows,
            objective=objective,
            seed=recipe.seed,
            n_threads=self._n_threads(),
        )

    def _fitted_attributes(
        self, trials: Sequence[Trial], context: SearchContext, recipe: Recipe
    ) -> dict[str, object]:
        """Those of the best committee of the trials that have begun."""
        # The members' order changes the blend's last bits, so it must not follow the search's.
        begun = sorted(
            (trial for trial in trials if trial.has_begun),
            key=lambda trial: _place(trial.candidate.name),
        )
        with without_scorer_warnings() if context.objective.tunes_threshold else nullcontext():
            stack, leaderboard, held_out = select_ensemble(begun, context)
        stages = {
            trial.candidate.name: len(trial.stages)
            for trial in trials
            if trial.has_begun or trial.candidate.is_extra
        }
        shuffles = {trial.candidate.name: trial.n_shuffles for trial in begun if trial.repetitions}
        return {
            "stack_": stack,
            "board_": leaderboard,
            "held_out_": held_out,
            "recipe_": recipe._replace(stages=stages, shuffles=shuffles)._asdict(),
            "members_": stack.members_,
            "member_names_": stack.member_names_,
            "out_of_fold_": stack.out_of_fold_,
            "rule_": stack.rule_,
        }

    def _predict_outputs(self, X: TableLike) -> Floats:
        with limit_blas(1):
            return super()._predict_outputs(X)


def _place(name: str) -> str:
    """A key by which a stable sort puts variants last, and leaves the others as they are."""
    return name if draw_numbers(name) else ""


class CommitteeClassifier(Classifier, _Committee):
    __doc__ = f"""Boosters, forests, networks and kernel machines, chosen and blended for a table.

    Parameters
    ----------
    metric : str or scorer, default="log_loss"
        What to aim at: "log_loss", "accuracy", "balanced_accuracy", "roc_auc", "average_precision",
        or any of scikit-learn's scorers. With "balanced_accuracy", the probabilities are those of
        equal classes. With a scorer of labels, such as "f1", they are shifted to suit it.
    {_SHARED_DOCS}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = CommitteeClassifier(metric="accuracy").fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.leaderboard_.columns.tolist()
    ['accuracy', 'weight', 'seconds']
    """

    def __init__(
        self,
        *,
        time_budget: float | None = None,
        metric: str | Scorer = "log_loss",
        cv: CVLike = None,
        recipe: Mapping[str, object] | None = None,
        extra_members: Sequence[tuple[str, BaseEstimator]] | None = None,
        monotonic_cst: MonotonicConstraints = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.time_budget = time_budget
        self.metric = metric
        self.cv = cv
        self.recipe = recipe
        self.extra_members = extra_members
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds


class CommitteeRegressor(Regressor, _Committee):
    __doc__ = f"""Boosters, forests, networks and kernel machines, chosen and blended for a table.

    Parameters
    ----------
    metric : str or scorer, default="rmse"
        What to aim at: "rmse", "mae", "poisson" (the deviance), "quantile" (the pinball loss), or
        any of scikit-learn's scorers.
    quantile : float, optional
        The level for `metric="quantile"`; 0.9 by default.
    {_SHARED_DOCS}

    Examples
    --------
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> model = CommitteeRegressor(recipe={{"stages": {{"boosting": 3, "gaussian kernel": 1}}}})
    >>> model.fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(1).tolist()
    [1.0]
    """

    def __init__(
        self,
        *,
        time_budget: float | None = None,
        metric: str | Scorer = "rmse",
        quantile: float | None = None,
        cv: CVLike = None,
        recipe: Mapping[str, object] | None = None,
        extra_members: Sequence[tuple[str, BaseEstimator]] | None = None,
        monotonic_cst: MonotonicConstraints = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = 0,
        verbose: int = 0,
        column_kinds: ColumnKinds = None,
    ) -> None:
        self.time_budget = time_budget
        self.metric = metric
        self.quantile = quantile
        self.cv = cv
        self.recipe = recipe
        self.extra_members = extra_members
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.column_kinds = column_kinds

    def _quantile_level(self) -> float | None:
        return self.quantile
