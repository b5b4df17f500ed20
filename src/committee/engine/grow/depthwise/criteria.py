"""Describe a node as planes, and score cuts from their planes' sums: the higher the better."""

from typing import Any

import numpy as np

from committee.engine.grow.depthwise.records import Sample
from committee.engine.runtime.arrays import Codes, Floats
from committee.engine.runtime.intrinsics import load_item, unlikely
from committee.engine.runtime.jit import inline, unsigned
from committee.engine.runtime.simd import (
    LANES,
    Vector,
    broadcast,
    extract_lane,
    gather,
    load,
    maximum,
    minimum,
    reduce_sum,
    store,
    where,
)
from committee.engine.runtime.simd_math import log, round_for_ties


@inline
def describe(sample: Sample, rows: Codes, node: Any, planes: Any, amounts: Floats) -> bool:
    """Lay out the planes of a node's rows, and say whether their targets differ."""
    node.n_rows, node.weight_plane, node.count_plane, node.centre = len(rows), 0, 0, 0.0
    if len(sample.labels):
        mixed = _describe_classes(sample.labels, sample.weight, rows, node, planes, amounts)
    else:
        mixed = _describe_targets(sample.targets, sample.weight, rows, node, planes, amounts)
    if mixed and node.min_leaf_rows > 1:
        node.count_plane = node.n_planes
        node.n_planes += 1
        first = len(amounts) - LANES - len(rows)
        _set_plane(planes[node.count_plane], 0, len(rows), first, float(len(rows)))
        for index in range(first, first + len(rows)):
            amounts[unsigned(index)] = 1.0
    return mixed


@inline
def _set_plane(plane: Any, first: int, stop: int, amounts: int, total: float) -> None:
    plane.first, plane.stop, plane.amounts, plane.total = first, stop, amounts, total


@inline
def _describe_classes(
    labels: Any, weight: Floats, rows: Codes, node: Any, planes: Any, amounts: Floats
) -> bool:
    index, count, node.weight = 0, 0, 0.0
    while index < len(rows):
        first, label, total = index, labels[rows[index]], 0.0
        totals = broadcast(0.0)
        while index + LANES <= len(rows) and labels[load_item(rows, index + LANES - 1)] == label:
            weights = gather(weight, rows, index)
            store(amounts, index, weights)
            totals, index = totals + weights, index + LANES
        while index < len(rows) and labels[rows[unsigned(index)]] == label:
            amount = weight[rows[unsigned(index)]]
            amounts[unsigned(index)] = amount
            total += amount
            index += 1
        total += reduce_sum(totals)
        _set_plane(planes[count], first, index, 0, total)
        planes[count].label = label
        node.weight += total
        count += 1
    node.n_values = node.n_planes = count
    return count > 1


@inline
def _describe_targets(
    targets: Floats, weight: Floats, rows: Codes, node: Any, planes: Any, amounts: Floats
) -> bool:
    """Amounts are taken from the node's mean, so that no offset can drown the differences."""
    n_rows, n_targets, mixed = len(rows), targets.shape[1], False
    node.impurity = 0.0
    for target in range(n_targets):
        first, origin = (target + 1) * n_rows, targets[rows[0], target]
        node_weight, total, differs = 0.0, 0.0, False
        for index in range(n_rows):
            amount, offset = weight[rows[index]], targets[rows[index], target] - origin
            amounts[index], amounts[unsigned(first + index)] = amount, offset
            node_weight = node_weight + amount
            total = total + amount * offset
            differs = differs | (offset != 0)
        node.weight, planes[target].mean, mixed = node_weight, origin, mixed | differs
        if not differs and n_targets == 1:
            break
        mean = planes[target].mean = origin + total / node_weight
        node.centre = 0.0 if node.logarithmic else mean
        shift, total, squares = origin - node.centre, 0.0, 0.0
        for index in range(n_rows):
            centred = load_item(amounts, first + index) + shift
            amounts[unsigned(first + index)] = amount = amounts[index] * centred
            total, squares = total + amount, squares + amount * centred
        node.impurity += (squares / mean - total) / 2 if node.logarithmic else squares
        _set_plane(planes[target], 0, n_rows, first, total)
    _set_plane(planes[n_targets], 0, n_rows, 0, node.weight)
    node.n_values, node.weight_plane, node.n_planes = n_targets, n_targets, n_targets + 1
    return mixed


@inline
def _term(logarithmic: bool, amount: Vector) -> Vector:
    return amount * log(amount) if logarithmic else amount * amount


@inline
def score_unsplit(node: Any, planes: Any) -> None:
    terms, amount = broadcast(0.0), 0.0
    for plane in planes[: node.n_values]:
        terms += _term(node.logarithmic != 0, broadcast(plane.total))
        amount += plane.total
    if node.logarithmic:
        node.unsplit = extract_lane(terms - amount * log(broadcast(node.weight)), 0)
        node.offset = amount - node.unsplit
    else:
        node.unsplit, node.offset = extract_lane(terms, 0) / node.weight, 0.0
    if not node.weight_plane:
        node.impurity = -node.unsplit if node.logarithmic else node.weight - node.unsplit
    elif not node.logarithmic:
        node.offset = node.impurity / 1024


@inline
def score_cuts(
    node: Any, planes: Any, lefts: Floats, first: int, stride: int, signs: Vector
) -> Vector:
    """Score eight cuts, whose left sums in plane `p` are at `lefts[first + p * stride]`.

    A cut that breaks a rule scores -inf.
    """
    logarithmic = node.logarithmic != 0
    left_terms = right_terms = left_sum = right_sum = left = right = broadcast(0.0)
    for plane in range(node.n_values):
        left = load(lefts, first + plane * stride)
        right = planes[plane].total - left
        left_terms += _term(logarithmic, left)
        right_terms += _term(logarithmic, right)
        left_sum, right_sum = left_sum + left, right_sum + right
    weight = load(lefts, first + node.weight_plane * stride) if node.weight_plane else left_sum
    # A side far lighter than the node is lost in rounding. It must not divide by zero.
    least = node.weight * 1e-15
    left_weight, right_weight = maximum(weight, least), maximum(node.weight - weight, least)
    if logarithmic:
        scores = left_terms - left_sum * log(left_weight)
        scores += right_terms - right_sum * log(right_weight)
        if node.weight_plane:  # A Poisson mean of zero has no likelihood.
            floor = (left_sum + right_sum) * 1e-15
            scores = where(minimum(left_sum, right_sum) > floor, scores, -np.inf)
    else:
        scores = left_terms * right_weight + right_terms * left_weight
        scores = scores / (left_weight * right_weight)
    allowed = minimum(left_weight, right_weight) >= node.min_leaf_weight
    if unlikely(node.count_plane != 0):
        count = load(lefts, first + node.count_plane * stride)
        allowed &= minimum(count, node.n_rows - count) >= node.min_leaf_rows
    if unlikely(node.constrained != 0):
        left_mean, right_mean = left / left_weight + node.centre, right / right_weight + node.centre
        obeys = signs * (right_mean - left_mean) >= 0.0
        obeys &= minimum(left_mean, right_mean) >= node.lowest
        allowed &= obeys & (maximum(left_mean, right_mean) <= node.highest) | (signs == 0.0)
    return where(allowed, round_for_ties(scores + node.offset), -np.inf)


@inline
def keep_best(
    node: Any, feature: int, score: float, lefts: Floats, first: int, stride: int
) -> None:
    """Begin to record a better split, as a plain cut with missing values on the heavier side."""
    left_weight = load_item(lefts, first + node.weight_plane * stride)
    for plane in range(1, 0 if node.weight_plane else node.n_values):
        left_weight += load_item(lefts, first + plane * stride)
    left_value = load_item(lefts, first + (node.n_values - 1) * stride)
    node.merit, node.score, node.feature, node.n_listed = score, score, feature, 0
    node.left_weight, node.left_value, node.threshold = left_weight, left_value, np.nan
    node.missing_right = left_weight * (2 - 1e-9) <= node.weight
