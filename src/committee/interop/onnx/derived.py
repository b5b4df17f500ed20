"""`DerivedFeatures` in a graph. Each step gives the same bits as in Python."""

import numpy as np

from committee.derived.derivation import Derivation, Lookup
from committee.derived.estimators import DerivedClassifier, DerivedRegressor
from committee.derived.formulas import Arithmetic
from committee.derived.levels import hash_values
from committee.derived.transformer import MISSING_CODE, DerivedFeatures
from committee.engine.derived.combinations import TINY_DIVISOR
from committee.engine.runtime.arrays import Floats
from committee.interop.onnx.graph import Tensor, add_all, apply, gather
from committee.interop.onnx.predictions import Converter, GraphPredictions
from committee.interop.onnx.table import GraphColumn, GraphMatrix, GraphTable

_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul"}


def convert_derived(
    model: DerivedClassifier | DerivedRegressor, X: GraphTable, where: str, convert: Converter
) -> GraphPredictions:
    return convert(model.estimator_, derived_table(model.transformer_, X), where)


def derived_table(transformer: DerivedFeatures, X: GraphTable) -> GraphTable:
    """The graph's counterpart of `transform`."""
    schema = transformer.schema_
    numbers = X.numbers(schema)
    columns = list(GraphTable.of(numbers, schema.n_features).columns)
    for position in schema.codes:
        codes = numbers.take([position]).fill_nan(float(MISSING_CODE))
        columns[position] = GraphColumn(GraphMatrix(codes))
    derived = _derived_features(transformer.derivation_, numbers)
    columns += [GraphColumn(GraphMatrix(feature)) for feature in derived]
    return GraphTable(tuple(columns), tuple(transformer.get_feature_names_out()))


def _derived_features(derivation: Derivation, numbers: Tensor) -> list[Tensor]:
    hashes = {
        feature: _hashes(numbers.take([feature]), known, feature)
        for feature, known in derivation.known_values.items()
    }
    statistics = {}
    for lookup in derivation.lookups:
        levels = _levels(lookup, add_all(hashes[feature] for feature in lookup.key))
        for position, values in zip(lookup.positions, lookup.values, strict=True):
            statistics[position] = gather(values, levels)
    features = []
    for position, formula in enumerate(derivation.formulas):
        if isinstance(formula, Arithmetic):
            feature = numbers.take([formula.operands[0]])
            for operator, operand in zip(formula.operators, formula.operands[1:], strict=True):
                feature = _combine(feature, operator, numbers.take([operand]))
        elif formula.kind == "ratio":
            feature = _combine(numbers.take([formula.source]), "/", statistics[position])
        else:
            feature = statistics[position]
        features.append(_clip(feature, derivation.lowest[position], derivation.highest[position]))
    return features


def _hashes(column: Tensor, known: Floats, feature: int) -> Tensor:
    """ONNX cannot read a number's bits, so the hashes of the training values are looked up.

    Any other value gets 0, and so leaves a sum of hashes that is no level's key.
    """
    # The operator needs at least one key, and runtimes differ on whether it can match NaN.
    values = np.union1d(known[~np.isnan(known)], [0.0])
    hashes = apply(
        "LabelEncoder",
        column + 0.0,  # Adding zero turns -0.0 into 0.0.
        keys_tensor=values,
        values_tensor=hash_values(values, feature),
        default_tensor=np.zeros(1, np.int64),
    )
    return apply("Where", apply("IsNaN", column), hash_values(np.array([np.nan]), feature), hashes)


def _levels(lookup: Lookup, keys: Tensor) -> Tensor:
    n_levels = len(lookup.level_keys)
    return apply(
        "LabelEncoder",
        keys,
        keys_tensor=lookup.level_keys,
        values_tensor=np.arange(n_levels, dtype=np.int64),
        default_tensor=np.array([n_levels], np.int64),
    )


def _combine(left: Tensor, operator: str, right: Tensor) -> Tensor:
    if operator == "/":
        return left / apply("Where", apply("Equal", right, 0.0), TINY_DIVISOR, right)
    return apply(_OPERATORS[operator], left, right)


def _clip(values: Tensor, lowest: float, highest: float) -> Tensor:
    """Unlike the operator Clip, it is sure to keep NaN."""
    values = apply("Where", apply("Less", values, lowest), lowest, values)
    return apply("Where", apply("Greater", values, highest), highest, values)
