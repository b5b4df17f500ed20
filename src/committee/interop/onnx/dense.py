"""The automatic committee's networks, kernel machines, neighbours and oblique boosters.

They work in single precision, here as in Python.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from committee.interop.onnx.columns import Columns
from committee.interop.onnx.graph import Value, apply, as_value, beside, look_up, smallest, softmax
from committee.interop.onnx.predictions import GraphPredictions
from committee.learners.dense.base import DensePredictor
from committee.learners.dense.inputs import FARTHEST, DenseEncoder
from committee.learners.dense.kernel_ridge import LocalRidges
from committee.learners.dense.neighbours import TIE, Neighbourhood
from committee.learners.dense.network import Layers
from committee.learners.dense.oblique import ObliqueBooster

Convert = Callable[[Any, Columns], GraphPredictions]
single = np.float32


def output(rule: DensePredictor, numbers: Value, convert: Convert) -> Value:
    """Probabilities or values. `convert` is for the booster inside an oblique member."""
    block, function = _block(rule.encoder, numbers), rule.function
    if isinstance(function, ObliqueBooster):
        scores = _diagonals(function, block, convert)
    else:
        scores = _SCORES[type(function)](function, block).cast(np.float64)
    return softmax(scores) if rule.scale is None else scores * rule.scale + rule.centre


def _block(inputs: DenseEncoder, table: Value) -> Value:
    """The same bits as Python's, up to any projection, since an oblique booster cuts them."""

    def cells(positions: Any) -> Value:
        return table.take(inputs.columns[positions])

    scaled = ((cells(inputs.numeric) - inputs.centres) / inputs.scales).filled(0.0)
    scaled = scaled.clip(-1e6, 1e6).cast(single)
    stretch = _squared(scaled / single(FARTHEST)) + single(1)
    # ONNX Runtime's root of a single may be a bit off.
    numbers = scaled / apply("Sqrt", stretch.cast(np.float64)).cast(single)
    ramps = (numbers.take(inputs.piece_columns) - inputs.knots) * inputs.slopes
    parts = [
        (inputs.numeric, numbers),
        (inputs.with_missing, apply("IsNaN", cells(inputs.with_missing)).cast(single)),
        (inputs.codes, apply("Equal", cells(inputs.categories), inputs.codes).cast(single)),
        (inputs.piece_columns, ramps.clip(single(0), single(1)) - single(0.5)),
    ]
    if not (present := [part for positions, part in parts if len(positions)]):
        return apply("IsNaN", table.take([0])).cast(single) * single(0)
    block = beside(*present)
    return block if inputs.components is None else (block - inputs.means) @ inputs.components


def _squared(values: Value) -> Value:
    return values * values


def _layers(layers: Layers, block: Value) -> Value:
    rest = layers.parameters
    for layer, (n_in, n_out) in enumerate(pairwise(layers.widths)):
        own, rest = rest[: (n_in + 1) * n_out].reshape(-1, n_out), rest[(n_in + 1) * n_out :]
        if layer:
            bend = block / apply("Sqrt", _squared(block) + single(1))
            block = block * (bend * single(0.5) + single(0.5))
        block = block @ own[:-1] + own[-1]
    return block


def _squared_distances(these: Value, those: Any) -> Value:
    """Whatever depends on `those` alone is worked out once, when a session starts."""
    those = as_value(those)
    distances = apply("Gemm", these, those, alpha=-2.0, transB=1)
    distances += _squared(those).reduce("Sum", keep=False)
    return apply("Max", distances + _squared(these).reduce("Sum"), single(0))


def _ridges(ridges: LocalRidges, block: Value) -> Value:
    """Each cell answers for its own rows, and the answers are put back in the rows' order."""
    points, known = block @ ridges.metric, as_value(ridges.points)
    cells = apply("ArgMin", _squared_distances(points, ridges.centres), axis=1, keepdims=0)
    places, answers = [], []
    for cell, rows in enumerate(ridges.rows):
        places.append(apply("Transpose", apply("NonZero", apply("Equal", cells, cell))))
        inside = look_up(points, places[-1].take(0))
        far = _squared_distances(inside, look_up(known, as_value(rows)))
        far = apply("Sqrt", far + single(1e-4)) if ridges.kernel == "laplace" else far
        near = apply("Exp", apply("Neg", apply("Min", far, single(15))))
        answers.append(near @ ridges.coefficients[cell] + ridges.means[cell])
    scores = apply("Concat", *answers, axis=0)
    return apply("ScatterND", scores, apply("Concat", *places, axis=0), scores)


def _neighbours(near: Neighbourhood, block: Value) -> Value:
    distances = _squared_distances(block, near.points)
    reach = smallest(distances, near.size)[0].reduce("Max")
    is_near = apply("LessOrEqual", distances, reach * single(1 + TIE) + single(TIE)).cast(single)
    say = is_near * near.weight / (distances + reach * single(0.05) + single(1e-3))
    means = say @ near.targets / say.reduce("Sum")
    return apply("Log", means + single(0.02 / near.targets.shape[1])) if near.classifies else means


def _diagonals(diagonals: ObliqueBooster, block: Value, convert: Convert) -> Value:
    booster, (first, second) = diagonals.booster, map(block.take, diagonals.pairs)
    widened = beside(block, first + second, first - second) if diagonals.pairs.size else block
    said = convert(booster, Columns.of(widened.cast(np.float64), booster.n_features_in_)).output
    return apply("Log", said + 1e-12) if booster.task_.is_classification else said


_SCORES: dict[type, Callable[[Any, Value], Value]] = {
    Layers: _layers,
    LocalRidges: _ridges,
    Neighbourhood: _neighbours,
}
