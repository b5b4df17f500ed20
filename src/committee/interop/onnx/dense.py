"""The dense learners: networks, kernel ridge, nearest neighbours and oblique boosting.

Each function mirrors the `scores` of its class, in the same precision.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from committee.engine.runtime.arrays import Indices
from committee.interop.onnx.graph import (
    Tensor,
    TensorLike,
    add_all,
    apply,
    as_tensor,
    gather,
    hstack,
)
from committee.interop.onnx.predictions import Converter, GraphPredictions
from committee.interop.onnx.refusal import cannot_export
from committee.interop.onnx.table import GraphTable
from committee.learners.dense.base import DenseModel
from committee.learners.dense.embeddings import Embeddings, PositionEncoder
from committee.learners.dense.inputs import HARD_CLIP, PROJECTION_STEP, SOFT_CLIP, DenseEncoder
from committee.learners.dense.kernel_ridge import (
    CENTRE_TIE_TOLERANCE,
    LAPLACE_EPSILON,
    MAX_EXPONENT,
    LocalRidges,
)
from committee.learners.dense.layers import Layers
from committee.learners.dense.neighbours import (
    ABSOLUTE_OFFSET,
    LABEL_SMOOTHING,
    RELATIVE_OFFSET,
    TIE_TOLERANCE,
    Neighbourhood,
)
from committee.learners.dense.oblique import LOG_EPSILON, ObliqueBooster

_ZERO = np.float32(0)
_HALF = np.float32(0.5)
_ONE = np.float32(1)


def convert_dense(
    model: DenseModel, X: GraphTable, where: str, convert: Converter
) -> GraphPredictions:
    """`convert` is for the booster inside an oblique model."""
    predictor = model.predictor_
    scorers: dict[type, Callable[..., Tensor]] = {
        Layers: _network_scores,
        LocalRidges: _kernel_ridge_scores,
        Neighbourhood: _neighbour_scores,
        ObliqueBooster: partial(_oblique_scores, where=where, convert=convert),
    }
    if type(predictor.function) not in scorers:
        raise cannot_export(predictor.function, where)
    features = _encode(predictor.encoder, X.numbers(model.schema_))
    scores = scorers[type(predictor.function)](predictor.function, features)
    if predictor.scale is None:
        return GraphPredictions.of(model, scores.softmax())
    return GraphPredictions.of(model, scores * predictor.scale + predictor.centre)


def _encode(encoder: DenseEncoder, table: Tensor) -> Tensor:
    """The encoded features, which have the same bits as in Python.

    That matters to an oblique booster, which compares them with thresholds.
    """

    def columns(positions: Indices) -> Tensor:
        return table.take(encoder.columns[positions])

    scaled = ((columns(encoder.numeric) - encoder.centres) / encoder.scales).fill_nan(0.0)
    scaled = scaled.clip(-HARD_CLIP, HARD_CLIP).cast(np.float32)
    radicand = _square(scaled / np.float32(SOFT_CLIP)) + _ONE
    # The root is taken in float64, since ONNX Runtime's in float32 may be off in the last bit.
    numbers = scaled / apply("Sqrt", radicand.cast(np.float64)).cast(np.float32)
    groups = []
    if len(encoder.numeric):
        groups.append(numbers)
    if len(encoder.with_missing):
        groups.append(apply("IsNaN", columns(encoder.with_missing)).cast(np.float32))
    if len(encoder.codes):
        groups.append(apply("Equal", columns(encoder.categories), encoder.codes).cast(np.float32))
    if len(encoder.piece_columns):
        pieces = (numbers.take(encoder.piece_columns) - encoder.knots) * encoder.slopes
        groups.append(pieces.clip(_ZERO, _ONE) - _HALF)
    if encoder.means is not None and encoder.components is not None:
        centred = hstack(*groups) - encoder.means
        if encoder.projects_exactly:
            centred = apply("Round", centred.cast(np.float64) / PROJECTION_STEP) * PROJECTION_STEP
        groups = [(centred @ encoder.components).cast(np.float32)]
    if encoder.positions is not None:
        groups += _positions(encoder.positions, columns(encoder.positions.categorical), numbers)
    if not groups:  # No column varies, so the one feature is always 0.
        return apply("IsNaN", table.take([0])).cast(np.float32) * _ZERO
    return hstack(*groups)


def _positions(encoder: PositionEncoder, categories: Tensor, numbers: Tensor) -> list[Tensor]:
    """The positions of the embedded numbers and categories, in groups of columns."""
    groups = []
    if len(encoder.numeric):
        # A number's position is the sum of its pieces. Those that pad the arrays stay at 0.
        shape = (len(encoder.numeric), np.diff(encoder.knot_starts).max() - 1)
        starts = np.zeros(shape, np.float32)
        slopes = np.zeros(shape, np.float32)
        for feature, knots in enumerate(encoder.knots_by_feature()):
            starts[feature, : len(knots) - 1] = knots[:-1]
            slopes[feature, : len(knots) - 1] = 1 / np.diff(knots)
        pieces = ((numbers.take(encoder.numeric[:, None]) - starts) * slopes).clip(_ZERO, _ONE)
        groups.append(pieces.reduce("Sum", axis=2, keepdims=False))
    for feature, codes in enumerate(encoder.codes_by_feature()):
        positions = apply(
            "LabelEncoder",
            categories.take([feature]).fill_nan(-1.0).cast(np.int64),
            keys_tensor=codes.astype(np.int64),
            values_tensor=np.arange(1, len(codes) + 1, dtype=np.int64),
            default_tensor=np.zeros(1, np.int64),
        )
        groups.append(positions.cast(np.float32))
    return groups


def _square(values: Tensor) -> Tensor:
    return values * values


def _squared_distances(queries: Tensor, points: TensorLike, dtype: DTypeLike) -> Tensor:
    """Queries by points. The runtime computes what depends on `points` alone once, at its start."""
    points = as_tensor(points)
    distances = apply("Gemm", queries, points, alpha=-2.0, transB=1)
    distances += _square(points).reduce("Sum", keepdims=False)
    return apply("Max", distances + _square(queries).reduce("Sum"), np.zeros((), dtype))


def _network_scores(network: Layers, features: Tensor) -> Tensor:
    if network.embeddings is not None:
        features = _embed(network.embeddings, features, network.widths[0])
    # The members share these constants.
    layers = [(as_tensor(weights), as_tensor(biases)) for weights, biases in network.matrices()]

    def outputs(member: int) -> Tensor:
        activations = features
        for layer, (weights, biases) in enumerate(layers):
            if layer:
                activations = _activate(activations)
            if network.scales:
                activations = activations * network.scales[layer][member]
            activations = activations @ weights + biases
        return activations.cast(np.float64)

    if not network.scales:
        return outputs(0)
    return add_all(map(outputs, range(network.ensemble_size))) / float(network.ensemble_size)


def _embed(embeddings: Embeddings, features: Tensor, width: int) -> Tensor:
    """The `width` inputs of the first layer."""
    n_embedded = embeddings.n_features * embeddings.size
    n_plain = width - n_embedded
    positions = features.take(n_plain + np.arange(embeddings.n_features))
    whole = apply("Floor", positions)
    rows = whole.cast(np.int64) + embeddings.starts[:-1].astype(np.int64)
    vectors = as_tensor(embeddings.vectors())
    below = gather(vectors, rows)
    fractions = apply("Unsqueeze", positions - whole, [2])
    embedded = below + (gather(vectors, rows + 1) - below) * fractions
    embedded = apply("Reshape", embedded, [-1, n_embedded])
    return hstack(features.take(np.arange(n_plain)), embedded) if n_plain else embedded


def _activate(values: Tensor) -> Tensor:
    sigmoid = values / apply("Sqrt", _square(values) + _ONE)
    return values * (sigmoid * _HALF + _HALF)


def _kernel_ridge_scores(ridges: LocalRidges, features: Tensor) -> Tensor:
    """Each cluster's model scores its own rows, and the scores are put back in the rows' order."""
    queries = features @ ridges.metric
    points = as_tensor(ridges.points)
    nearest = _nearest_clusters(ridges, features)
    rows_by_cluster = []
    scores_by_cluster = []
    for cluster, training_rows in enumerate(ridges.rows):
        rows = apply("Transpose", apply("NonZero", apply("Equal", nearest, cluster)))
        distances = _squared_distances(
            gather(queries, rows.take(0)), gather(points, training_rows), np.float32
        )
        if ridges.kernel == "laplace":
            distances = apply("Sqrt", distances + np.float32(LAPLACE_EPSILON))
        similarities = apply("Exp", apply("Neg", apply("Min", distances, np.float32(MAX_EXPONENT))))
        rows_by_cluster.append(rows)
        scores_by_cluster.append(
            similarities @ ridges.coefficients[cluster] + ridges.means[cluster]
        )
    scores = apply("Concat", *scores_by_cluster, axis=0)
    order = apply("Concat", *rows_by_cluster, axis=0)
    return apply("ScatterND", scores, order, scores).cast(np.float64)


def _nearest_clusters(ridges: LocalRidges, features: Tensor) -> Tensor:
    number = ridges.centres.dtype.type
    queries = features.cast(number) @ as_tensor(ridges.metric).cast(number)
    distances = _squared_distances(queries, ridges.centres, number)
    limit = distances.reduce("Min") + number(CENTRE_TIE_TOLERANCE)
    return apply("LessOrEqual", distances, limit).cast(np.int32).argmax().take(0)


def _neighbour_scores(neighbours: Neighbourhood, features: Tensor) -> Tensor:
    number = neighbours.points.dtype.type
    distances = _squared_distances(features.cast(number), neighbours.points, number)
    nearest_distances, _ = distances.smallest(neighbours.size)
    radius = nearest_distances.reduce("Max")
    is_near = apply(
        "LessOrEqual", distances, radius * number(1 + TIE_TOLERANCE) + number(TIE_TOLERANCE)
    )
    offset_distances = distances + radius * number(RELATIVE_OFFSET) + number(ABSOLUTE_OFFSET)
    weights = is_near.cast(number) * as_tensor(neighbours.weight).cast(number) / offset_distances
    totals = weights @ as_tensor(neighbours.targets).cast(number)
    scores = (totals / weights.reduce("Sum")).cast(np.float32)
    if neighbours.classifies:
        scores = apply("Log", scores + np.float32(LABEL_SMOOTHING / neighbours.targets.shape[1]))
    return scores.cast(np.float64)


def _oblique_scores(
    oblique: ObliqueBooster, features: Tensor, where: str, convert: Converter
) -> Tensor:
    booster = oblique.booster
    if oblique.pairs.size:
        first, second = (features.take(columns) for columns in oblique.pairs)
        features = hstack(features, first + second, first - second)
    X = GraphTable.of(features.cast(np.float64), booster.n_features_in_)
    output = convert(booster, X, where).output
    return apply("Log", output + LOG_EPSILON) if booster.task_.is_classification else output
