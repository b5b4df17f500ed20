"""The bounds that monotonic constraints put on the values of a node.

A threshold on a constrained feature has a *middle value*, which bounds one child from above and the
other from below. Missing values have no place in the feature's order. So a split that only parts
them from the others is free, and they then lose the bounds that came from that feature.
"""

import numpy as np
from numpy.typing import NDArray

from committee.engine.grow.depthwise.criterion import MIN_SIDE_SHARE
from committee.engine.grow.depthwise.records import DepthwiseTree, DepthwiseWorkspace
from committee.engine.runtime.arrays import Codes, Record
from committee.engine.runtime.jit import device_function, inline
from committee.engine.tree.splits import FLAG_BITS


@device_function
def find_middle_value(workspace: DepthwiseWorkspace, codes: Codes) -> float:
    """Midway between the means of the best split's sides, over the samples that are not missing.

    `codes` are the samples' codes in the split's feature.
    """
    node = workspace.node[0]
    statistic = workspace.statistics[node.n_outputs - 1]
    missing_weight = 0.0
    missing_sum = 0.0
    for index in range(len(codes)):
        if codes[index] == 0:
            missing_weight += workspace.addends[index]
            if statistic.start <= index < statistic.stop:
                missing_sum += workspace.addends[statistic.first_addend + index]

    left_weight = node.left_weight
    left_sum = node.left_output_sum
    right_weight = node.weight - left_weight
    right_sum = statistic.total - left_sum
    min_weight = node.weight * MIN_SIDE_SHARE
    if node.missing_right:
        right_weight -= missing_weight
        right_sum -= missing_sum
    else:
        left_weight -= missing_weight
        left_sum -= missing_sum
    left_mean = left_sum / max(left_weight, min_weight)
    right_mean = right_sum / max(right_weight, min_weight)
    middle_value = node.target_shift + (left_mean + right_mean) / 2
    return min(max(middle_value, node.lower_bound), node.upper_bound)


@device_function
def set_bounds(
    workspace: DepthwiseWorkspace,
    tree: DepthwiseTree,
    node_id: int,
    monotonic_cst: NDArray[np.int8],
    frees_missing: bool,
) -> None:
    """Change the bounds that a node, other than the root, has inherited from its parent."""
    node = workspace.node[0]
    parent, side = divmod(node_id - 1, 2)
    split = tree.splits[parent]
    sign = monotonic_cst[split.test >> FLAG_BITS]
    if not _parts_missing(split):
        _tighten(node, sign, side, tree.ancestry[parent].middle_value)
    elif sign and side and frees_missing:
        _recompute_bounds(workspace, tree, node_id, monotonic_cst)


@inline
def _parts_missing(split: Record) -> bool:
    """Whether only the missing values go right."""
    return split.threshold == np.inf


@inline
def _tighten(node: Record, sign: int, side: int, middle_value: float) -> None:
    """Bound a node that lies on one side of a split: 0 for the left, and 1 for the right."""
    direction = sign * (2 * side - 1)
    if direction > 0:
        node.lower_bound = max(node.lower_bound, middle_value)
    elif direction < 0:
        node.upper_bound = min(node.upper_bound, middle_value)


@inline
def _recompute_bounds(
    workspace: DepthwiseWorkspace,
    tree: DepthwiseTree,
    node_id: int,
    monotonic_cst: NDArray[np.int8],
) -> None:
    """Climb to the root, and take the bounds of all features that may be present in the node."""
    node = workspace.node[0]
    is_missing = workspace.is_missing
    node.lower_bound = -np.inf
    node.upper_bound = np.inf
    ancestor = node_id
    while ancestor:
        parent, side = divmod(ancestor - 1, 2)
        feature = tree.splits[parent].test >> FLAG_BITS
        if _parts_missing(tree.splits[parent]):
            is_missing[feature] = side
        elif not is_missing[feature]:
            _tighten(node, monotonic_cst[feature], side, tree.ancestry[parent].middle_value)
        ancestor = tree.ancestry[parent].node_id
    ancestor = node_id
    while ancestor:
        parent = (ancestor - 1) // 2
        is_missing[tree.splits[parent].test >> FLAG_BITS] = 0
        ancestor = tree.ancestry[parent].node_id
