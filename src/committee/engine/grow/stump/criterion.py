"""Score the stump's splits by entropy or squared error, eight at a time.

A *score* is the leaves' summed impurity, negated, without the terms that all splits share. The
higher, the better. Arrays of sums have the shape (n_statistics, LANES).
"""

from committee.engine.runtime.arrays import Floats, Integers
from committee.engine.runtime.jit import inline
from committee.engine.runtime.simd import broadcast, load, load_pairs, maximum
from committee.engine.runtime.simd_math import log, to_floats
from committee.engine.runtime.vector_type import LANES, Vector

_MIN_DIVISOR = 0.5  # Quantised weights are integers, so this affects only an empty side.


@inline
def _entropy_term(left: Vector, total: Vector) -> Vector:
    """The sum of `w * log(w)` over the two sides of a total weight."""
    return left * log(left) + (total - left) * log(total - left)


@inline
def _squared_error_score(
    left_sum: Vector, left_weight: Vector, total_sum: Vector, total_weight: Vector
) -> Vector:
    right_sum = total_sum - left_sum
    left_score = left_sum * left_sum / maximum(left_weight, _MIN_DIVISOR)
    return left_score + right_sum * right_sum / maximum(total_weight - left_weight, _MIN_DIVISOR)


@inline
def score_sides(
    is_classifier: bool, left_sums: Floats, totals: Floats
) -> tuple[Vector, Vector, Vector]:
    """The score of the left and right leaves together, the left weight and the right weight."""
    if not is_classifier:
        weight = load(left_sums, LANES)
        total_weight = load(totals, LANES)
        score = _squared_error_score(load(left_sums, 0), weight, load(totals, 0), total_weight)
        return score, weight, total_weight - weight
    score = weight = total_weight = broadcast(0.0)
    for start in range(0, left_sums.size, LANES):
        score += _entropy_term(load(left_sums, start), load(totals, start))
        weight = weight + load(left_sums, start)
        total_weight = total_weight + load(totals, start)
    return score - _entropy_term(weight, total_weight), weight, total_weight - weight


@inline
def upper_bound(
    is_classifier: bool,
    histograms: Integers,
    cell: int,
    before: Floats,
    after: Floats,
    totals: Floats,
) -> Vector:
    """The most that `score_sides` can give for a threshold inside the bin at `cell`.

    `before` and `after` are the left sums without the bin and with it. The left sums of a threshold
    inside it lie in a box, and a convex score is highest at one of the corners.
    """
    if not is_classifier:
        bound = broadcast(0.0)
        sum_before = load(before, 0)
        # The sum is at its extremes with only the samples above the mean, or only those below.
        for number in range(2):
            extreme = sum_before + to_floats(load_pairs(histograms[number], cell)[0])
            for weight in (load(before, LANES), load(after, LANES)):
                corner = _squared_error_score(extreme, weight, load(totals, 0), load(totals, LANES))
                bound = maximum(bound, corner)
        return bound

    middle = total_weight = broadcast(0.0)
    for start in range(0, after.size, LANES):
        middle += 0.5 * (load(before, start) + load(after, start))
        total_weight += load(totals, start)
    # The term of the sides' weights is replaced by its tangent in the middle of the bin. Each
    # class's corner can then be chosen without regard to the others.
    slope = log(middle) - log(total_weight - middle)
    bound = slope * middle - _entropy_term(middle, total_weight)
    for start in range(0, after.size, LANES):
        low = load(before, start)
        high = load(after, start)
        total = load(totals, start)
        bound += maximum(
            _entropy_term(low, total) - slope * low, _entropy_term(high, total) - slope * high
        )
    return bound
