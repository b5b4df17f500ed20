"""The stump's best split: the least entropy or squared error over left, right and missing."""

from typing import Any

import numpy as np

from committee.engine.binning.bins import read_codes
from committee.engine.grow.stump.coarse import LAST_OF_RANK
from committee.engine.grow.stump.planes import as_integers, in_channel
from committee.engine.grow.stump.records import (
    AFTER_BINS,
    AFTER_SCAN,
    BEFORE,
    LEFTS,
    OWN,
    WHOLES,
    Job,
    Sample,
    Units,
)
from committee.engine.histogram.build import add_lane_group
from committee.engine.histogram.layout import BIN_STRIDE
from committee.engine.runtime.arrays import Codes, Floats, Integers
from committee.engine.runtime.barrier import Barrier, wait
from committee.engine.runtime.intrinsics import load_item, prefetch, trailing_zeros
from committee.engine.runtime.jit import device_function, inline, signed
from committee.engine.runtime.simd import (
    LANES,
    Vector,
    absolute,
    broadcast,
    extract_lane,
    gather,
    lane_indices,
    load,
    load_pairs,
    maximum,
    prefix_sum,
    reduce_max,
    store,
    to_bitmask,
    where,
)
from committee.engine.runtime.simd_math import log, round_for_ties, to_floats
from committee.engine.runtime.team import team_size

_CHUNK = 128  # rows that are fetched together inside a bin


@inline
def _entropy_term(weight: Vector, whole: Vector) -> Vector:
    return weight * log(weight) + (whole - weight) * log(whole - weight)


@inline
def _variance_term(amount: Vector, weight: Vector, whole_amount: Vector, whole: Vector) -> Vector:
    rest = whole_amount - amount
    return amount * amount / maximum(weight, 0.5) + rest * rest / maximum(whole - weight, 0.5)


@inline
def _score(classify: bool, lefts: Floats, wholes: Floats) -> tuple[Vector, Vector, Vector]:
    """The score of the two sides, and their weights."""
    if not classify:
        weight, whole = load(lefts, LANES), load(wholes, LANES)
        score = _variance_term(load(lefts, 0), weight, load(wholes, 0), whole)
        return score, weight, whole - weight
    score = weight = whole = broadcast(0.0)
    for channel in range(0, lefts.size, LANES):
        score += _entropy_term(load(lefts, channel), load(wholes, channel))
        weight, whole = weight + load(lefts, channel), whole + load(wholes, channel)
    return score - _entropy_term(weight, whole), weight, whole - weight


@inline
def _bound(
    classify: bool, planes: Integers, cell: int, before: Floats, lefts: Floats, wholes: Floats
) -> Vector:
    """The left sums of a cut inside a bin lie in a box, and a convex score peaks at a corner."""
    if not classify:
        bound, amount = broadcast(0.0), load(before, 0)
        for plane in range(2):
            extreme = amount + to_floats(load_pairs(planes[plane], cell)[0])
            for weight in (load(before, LANES), load(lefts, LANES)):
                bound = maximum(
                    bound, _variance_term(extreme, weight, load(wholes, 0), load(wholes, LANES))
                )
        return bound
    middle = whole = broadcast(0.0)
    for channel in range(0, lefts.size, LANES):
        middle += 0.5 * (load(before, channel) + load(lefts, channel))
        whole += load(wholes, channel)
    # With the sides' own term replaced by its tangent, each class can take its corner alone.
    slope = log(middle) - log(whole - middle)
    bound = slope * middle - _entropy_term(middle, whole)
    for channel in range(0, lefts.size, LANES):
        low, high, own = load(before, channel), load(lefts, channel), load(wholes, channel)
        bound += maximum(
            _entropy_term(low, own) - slope * low, _entropy_term(high, own) - slope * high
        )
    return bound


@inline
def _add_line(classify: bool, planes: Integers, cell: int, channels: Floats) -> None:
    for plane in range(len(planes)):
        amount, weight = load_pairs(planes[plane], cell)
        place = plane * LANES * classify
        store(channels, place, load(channels, place) + to_floats(amount))
        if not classify:
            store(channels, LANES, load(channels, LANES) + to_floats(weight))


@inline
def _scale(source: Floats, factor: float, out: Floats) -> None:
    for place in range(0, out.size, LANES):
        store(out, place, load(source, place) * factor)


@inline
def _offer(best: Any, score: float, feature: int, cut: int) -> None:
    """The first column wins ties, then the lowest cut."""
    if score > best.score or (score == best.score and (feature, cut) < (best.feature, best.cut)):
        best.score, best.feature, best.cut = score, feature, cut


@inline
def _agree(barrier: Barrier, thread: int, bests: Any, turn: int) -> None:
    """Give every thread the best split that any has found."""
    bests[thread, turn] = bests[thread, OWN]
    wait(barrier, team_size(barrier))
    for other in range(team_size(barrier)):
        shown = bests[other, turn]
        _offer(bests[thread, OWN], shown.score, shown.feature, shown.cut)


@inline
def find_split(barrier: Barrier, thread: int, job: Job, sample: Sample, units: Units) -> None:
    """Score the cuts between bins, then look inside each bin that might hold a better one."""
    layout, planes, best = job.layout, job.desks.planes, job.desks.bests[thread, OWN]
    best.score, best.feature, best.cut = -np.inf, -1, 1
    for number in range(thread, len(layout.lane_groups), team_size(barrier)):
        for other in range(1, team_size(barrier)):
            for plane in range(planes.shape[1]):
                add_lane_group(layout.lane_groups[number], planes[other, plane], planes[0, plane])
        _scan_group(sample.classify, job, thread, number)
    _agree(barrier, thread, job.desks.bests, AFTER_SCAN)
    for number in range(len(layout.lane_groups)):
        _refine_group(barrier, thread, job, sample, units, number)
    _agree(barrier, thread, job.desks.bests, AFTER_BINS)


@inline
def _lanes_in_use(job: Job, number: int) -> tuple[int, int]:
    """A bit for each column of a group that may be split, and for each of those that is coarse."""
    usable = coarse = 0
    for lane, feature in enumerate(job.layout.features[number]):
        if feature >= 0 and job.search.allowed[feature]:
            usable |= 1 << lane
            coarse |= (job.inside.places[feature] >= 0) << lane
    return usable, coarse


@device_function
def _score_missing(
    classify: bool, planes: Integers, group: Any, gaps: Floats, wholes: Floats
) -> tuple[Vector, Vector]:
    """Sum the present rows into `wholes`. Returns the missing ones' score and weight."""
    for place in range(0, wholes.size, LANES):
        store(wholes, place, broadcast(0.0))
        store(gaps, place, broadcast(0.0))
    for code in range(1, group.n_bins):
        _add_line(classify, planes, group.start + code * BIN_STRIDE, wholes)
    _add_line(classify, planes, group.start, gaps)
    base, missing, _ = _score(classify, gaps, gaps)
    if classify:  # Keep scores away from zero, where `round_for_ties` would not hide noise.
        base -= missing
        for place in range(0, wholes.size, LANES):
            base -= load(wholes, place)
    return base, missing


@device_function
def _scan_group(classify: bool, job: Job, thread: int, number: int) -> None:
    """Offer each cut between a group's bins, and bound the cuts inside each coarse bin."""
    search, inside, planes = job.search, job.inside, job.desks.planes[0]
    group, features = job.layout.lane_groups[number], job.layout.features[number]
    best, wholes = job.desks.bests[thread, OWN], search.wholes[number]
    lefts, before = job.desks.lines[thread, LEFTS], job.desks.lines[thread, BEFORE]
    base, missing = _score_missing(classify, planes, group, lefts, wholes)
    store(search.bases, number * LANES, base)
    usable, coarse = _lanes_in_use(job, number)
    for code in range(1, group.n_bins if usable else 0):
        cell = group.start + code * BIN_STRIDE
        _scale(lefts, 0.0 if code == 1 or group.categorical else 1.0, before)
        _scale(before, 1.0, lefts)
        _add_line(classify, planes, cell, lefts)
        scores, left, right = _score(classify, lefts, wholes)
        scores = round_for_ties(scores + base)
        winners = usable & to_bitmask(
            (scores >= best.score) & (left > 0.0) & (right + missing > 0.0)
        )
        while winners:
            lane = trailing_zeros(winners)
            winners &= winners - 1
            place = inside.places[features[lane]]
            cut = inside.last_ranks[place, code] if place >= 0 else code
            _offer(best, extract_lane(scores, lane), features[lane], cut)
        if coarse:
            bound = _bound(classify, planes, cell, before, lefts, wholes) + base
            store(search.bounds, cell // 2, bound + 1e-9 * absolute(bound))


@device_function
def _refine_group(
    barrier: Barrier, thread: int, job: Job, sample: Sample, units: Units, number: int
) -> None:
    """Threads take turns at the bins, since those that might win lie side by side."""
    group, inside, best = job.layout.lane_groups[number], job.inside, job.desks.bests[thread, OWN]
    _, coarse = _lanes_in_use(job, number)
    before, summed = job.desks.lines[thread, BEFORE], 0
    _scale(before, 0.0, before)
    for code in range(1 + thread, group.n_bins if coarse else 0, team_size(barrier)):
        bounds = load(job.search.bounds, (group.start + code * BIN_STRIDE) // 2)
        hopefuls = coarse & to_bitmask(bounds >= best.score)
        while hopefuls:
            lane = trailing_zeros(hopefuls)
            hopefuls &= hopefuls - 1
            place = inside.places[job.layout.features[number, lane]]
            if inside.last_ranks[place, code] - inside.last_ranks[place, code - 1] < 2:
                continue
            for earlier in range(summed + 1, code):
                _add_line(
                    sample.classify, job.desks.planes[0], group.start + earlier * BIN_STRIDE, before
                )
            rows = inside.rows[place, inside.starts[place, code] : inside.starts[place, code + 1]]
            _walk_bin(job, thread, sample, units, number, lane, rows)
            summed = code - 1


@inline
def _walk_bin(
    job: Job, thread: int, sample: Sample, units: Units, number: int, lane: int, rows: Codes
) -> None:
    """Score the cut after each of a bin's values, eight rows at a time."""
    lines, best = job.desks.lines[thread], job.desks.bests[thread, OWN]
    chunk = job.desks.codes[thread]  # rows; from `_CHUNK` on, with their marks; last, one rank
    lefts, wholes, base = lines[LEFTS], lines[WHOLES], job.search.bases[number, lane]
    for channel in range(len(lefts)):
        store(lefts[channel], 0, broadcast(lines[BEFORE, channel, lane]))
        store(wholes[channel], 0, broadcast(job.search.wholes[number, channel, lane]))
    for start in range(0, len(rows), _CHUNK):
        size = min(_CHUNK, len(rows) - start)
        for index in range(size + LANES - 1 & -LANES):
            marked = chunk[_CHUNK + index] = load_item(rows, start + min(index, size - 1))
            row = chunk[index] = marked & LAST_OF_RANK - 1
            prefetch(sample.y, row)
            prefetch(sample.weight, row)
        for first in range(0, size, LANES):
            _add_rows(sample, units, chunk, first, lefts)
            scores, left, right = _score(sample.classify, lefts, wholes)
            parts = (lane_indices() + start + first < len(rows) - 1) & (left > 0.0) & (right > 0.0)
            parts &= load(chunk, _CHUNK + first) >= LAST_OF_RANK
            scores = where(parts, round_for_ties(scores + base), -np.inf)
            if to_bitmask(parts & (scores >= best.score)):
                row = chunk[first + trailing_zeros(to_bitmask(scores == reduce_max(scores)))]
                feature, rank = job.layout.features[number, lane], chunk[-1:]
                read_codes(job.ranks, feature, signed(row), rank)
                _offer(best, reduce_max(scores), feature, rank[0])


@inline
def _add_rows(sample: Sample, units: Units, rows: Codes, first: int, lefts: Floats) -> None:
    """Continue the left sums from their last lane, with one more row in each."""
    y, weight = gather(sample.y, rows, first), gather(sample.weight, rows, first)
    amount, scaled = as_integers(sample.classify, units, y, weight)
    for channel in range(len(lefts)):
        added = in_channel(sample.classify, channel, y, to_floats(amount), to_floats(scaled))
        so_far = extract_lane(load(lefts, channel * LANES), LANES - 1)
        store(lefts, channel * LANES, prefix_sum(added) + so_far)
