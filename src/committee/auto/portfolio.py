"""The candidates that the search may try."""

from committee.auto.candidate import Candidate, TableShape
from committee.auto.families import CandidateFactory


def portfolio(shape: TableShape, absolute_error: bool = False) -> list[Candidate]:
    """The candidates with their usual settings."""
    return make_candidates(CandidateFactory(shape, absolute_error))


def make_candidates(make: CandidateFactory) -> list[Candidate]:
    """The first is the one to have if there is time for no other.

    In the names, "ramps" are a piecewise-linear encoding of the numeric columns.
    """
    return [
        make.boosting(
            "boosting",
            learning_rate=0.04,
            max_leaf_nodes=31,
            min_samples_leaf=20,
            max_features=0.5,
            subsample=0.8,
        ),
        make.boosting(
            "shallow boosting",
            learning_rate=0.05,
            max_leaf_nodes=6,
            min_samples_leaf=5,
            max_features=0.3,
            subsample=0.7,
            l2_regularization=1,
        ),
        make.boosting(
            "random boosting",
            learning_rate=0.05,
            max_leaf_nodes=31,
            min_samples_leaf=5,
            max_features=0.5,
            splitter="random",
            l2_regularization=1,
        ),
        make.boosting(
            "deep boosting",
            learning_rate=0.04,
            max_leaf_nodes=64,
            min_samples_leaf=3,
            max_features=0.25,
            max_depth=7,
            subsample=0.7,
            l2_regularization=6,
        ),
        make.boosting(
            "random shallow boosting",
            learning_rate=0.08,
            max_leaf_nodes=8,
            min_samples_leaf=3,
            max_features=0.5,
            splitter="random",
            l2_regularization=1,
        ),
        make.boosting(
            "additive boosting",
            learning_rate=0.1,
            max_leaf_nodes=3,
            min_samples_leaf=2,
            max_features=0.5,
            subsample=0.8,
        ),
        make.extra_trees("extra trees"),
        make.random_forest("forest"),
        make.linear("linear", learning_rate=0.02, weight_decay=0.02, category_penalty=4),
        make.network("additive", hidden=(), n_pieces=12, learning_rate=0.01, weight_decay=0.05),
        make.network(
            "network ensemble",
            hidden=(96, 96, 96),
            n_pieces=32,
            embedding_size=8,
            category_penalty=10,
            ensemble_size=6,
            optimiser="muon",
            learning_rate=0.02,
            weight_decay=0.15,
            dropout=0.15,
        ),
        make.network(
            "network on ramps",
            hidden=(128, 128),
            n_pieces=64,
            embedding_size=12,
            category_penalty=10,
            ensemble_size=1,
            optimiser="muon",
            learning_rate=0.02,
            weight_decay=0.2,
            dropout=0.2,
        ),
        make.network("network", hidden=(96, 96, 96), learning_rate=0.012, weight_decay=0.1),
        make.network(
            "wide network", hidden=(256, 128), learning_rate=0.012, weight_decay=0.2, dropout=0.25
        ),
        make.network(
            "network on few ramps",
            hidden=(128, 128),
            n_pieces=6,
            learning_rate=0.015,
            weight_decay=0.05,
            dropout=0.1,
        ),
        make.kernel_ridge("kernel", kernel="laplace"),
        make.kernel_ridge("rotating kernel", kernel="laplace", rotates=True),
        make.kernel_ridge("gaussian kernel", kernel="gauss"),
        make.kernel_ridge("kernel on ramps", kernel="gauss", n_pieces=8),
        make.neighbours("neighbours", n_neighbors=10),
        make.oblique_boosting(
            "oblique boosting",
            learning_rate=0.04,
            max_leaf_nodes=24,
            min_samples_leaf=10,
            max_features=0.25,
            subsample=0.7,
        ),
        make.derived_boosting(
            "derived boosting",
            learning_rate=0.04,
            max_leaf_nodes=20,
            min_samples_leaf=10,
            max_features=0.3,
            subsample=0.8,
            l2_regularization=2,
        ),
        make.derived_boosting(
            "random derived boosting",
            learning_rate=0.06,
            max_leaf_nodes=8,
            min_samples_leaf=3,
            max_features=0.5,
            splitter="random",
            l2_regularization=1,
        ),
        make.boosting(
            "fine boosting",
            learning_rate=0.05,
            max_leaf_nodes=8,
            min_samples_leaf=1,
            max_features=0.6,
            max_bins=1024,
            l2_regularization=0.05,
        ),
    ]
