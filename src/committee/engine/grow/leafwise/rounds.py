"""One round of boosting, as every thread of the team runs it."""

from typing import Any

import numpy as np

from committee.engine.grow.leafwise import losses
from committee.engine.grow.leafwise.growth import grow_tree
from committee.engine.grow.leafwise.losses import Objective, differentiate, normalise
from committee.engine.grow.leafwise.records import Crew, Harvest, Job, LeafwiseParameters, Worker
from committee.engine.histogram.build import SUM_BITS, scale_for
from committee.engine.runtime.arrays import Integers
from committee.engine.runtime.barrier import notify_workers, wait, wait_for_task
from committee.engine.runtime.intrinsics import bit_length
from committee.engine.runtime.jit import device_function, kernel
from committee.engine.runtime.row_blocks import sum_blocks
from committee.engine.runtime.simd import LANES, from_bits, load_pairs, maximum, store_pairs
from committee.engine.runtime.simd_math import to_integers


@kernel
def take_part(
    job: Job, objective: Objective, harvest: Harvest, everyone: Integers, worker: Worker
) -> None:
    """Thread 0 leads one round. The others join rounds for as long as they keep coming."""
    crew, desk, seat = worker.crew, worker.desk, worker.desk.seat[0]
    if not seat.thread:
        notify_workers(everyone)
    while not seat.thread or wait_for_task(everyone, desk.answered):
        normalise(objective, seat.softmax_start, seat.softmax_stop)
        wait(everyone, seat.n_threads if objective.loss == losses.SOFTMAX else 1)
        for output in range(seat.crew, len(objective.raw), seat.n_crews):
            seat.tree = harvest.plan[0] + output
            differentiate(objective, output, seat.start, seat.stop, crew.pairs, crew.block_sums)
            wait(crew.barrier, seat.crew_size)
            _choose_scale(job.rules, objective.n_rows, crew.block_sums, desk.scale[0])
            _round_pairs(crew, seat.start, seat.stop, desk.scale[0])
            grow_tree(job, worker, harvest, output, objective.raw[output])
            if not seat.rank:
                harvest.losses[seat.tree] = sum_blocks(crew.block_sums, losses.LOSS)
                harvest.sizes[seat.tree, 0] = seat.n_splits
                harvest.sizes[seat.tree, 1] = seat.n_words
            wait(crew.barrier, seat.crew_size)
        wait(everyone, seat.n_threads if seat.n_crews > 1 else 1)
        if not seat.thread:
            return


@device_function
def _choose_scale(rules: LeafwiseParameters, n_rows: int, block_sums: Any, scale: Any) -> None:
    """Scale by the sum of magnitudes, so that no subset's sum can overflow."""
    scale.count_bits = bit_length(n_rows)
    curvature = sum_blocks(block_sums, losses.CURVATURE)
    scale.per_gradient = scale_for(sum_blocks(block_sums, losses.MAGNITUDE), SUM_BITS)
    scale.per_hessian = scale_for(curvature, min(SUM_BITS, 62 - scale.count_bits))
    scale.l2 = rules.l2 * scale.per_hessian
    scale.min_hessian = rules.min_leaf_hessian * scale.per_hessian
    scale.mean_hessian = curvature * scale.per_hessian / n_rows
    per_gain = scale.per_gradient / scale.per_hessian * scale.per_gradient
    scale.min_gain = rules.min_gain * per_gain if rules.min_gain else 0.0
    noise = sum_blocks(block_sums, losses.SQUARES) / curvature * per_gain
    scale.noise = noise if noise < np.inf else 0.0


@device_function
def _round_pairs(crew: Crew, start: int, stop: int, scale: Any) -> None:
    """Turn the floats that `differentiate` left into pairs of integers."""
    per_gradient, per_hessian, bits = scale.per_gradient, scale.per_hessian, scale.count_bits
    for row in range(start, stop, LANES):
        gradient, hessian = load_pairs(crew.pairs, 2 * row)
        packed = maximum(to_integers(from_bits(hessian) * per_hessian), 1) << bits | 1
        store_pairs(crew.pairs, 2 * row, to_integers(from_bits(gradient) * per_gradient), packed)
