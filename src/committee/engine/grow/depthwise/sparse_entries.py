"""Read a node's part of a sparse column, in time that depends on the column's stored entries."""

from committee.engine.binning.bins import Bins, gather_codes
from committee.engine.grow.depthwise.records import DepthwiseWorkspace
from committee.engine.runtime.arrays import Codes, Floats, Record, Records
from committee.engine.runtime.intrinsics import load_item
from committee.engine.runtime.jit import device_function, inline, signed, unsigned

_ENTRIES_PER_LOOKUP = 16  # So many can be passed over in the time it takes to look one row up.


@inline
def write_row_positions(samples: Codes, row_positions: Codes) -> None:
    """Record where each row is among the node's samples."""
    for index in range(len(samples)):
        row_positions[samples[index]] = index


@inline
def gather_entries(bins: Bins, feature: int, samples: Codes, workspace: DepthwiseWorkspace) -> int:
    """Write the codes and positions of the node's entries, and return how many there are.

    The code of zero follows them, and stands for all samples that have no entry.
    """
    column = bins.columns[unsigned(feature)]
    codes = workspace.codes
    positions = workspace.entry_positions
    n_entries = unsigned(0)
    # Both loops write every item and count only those to keep, which avoids a branch.
    if column.stop - column.start > _ENTRIES_PER_LOOKUP * len(samples):
        gather_codes(bins, feature, samples, codes)
        for index in range(len(samples)):
            code = codes[index]
            codes[n_entries] = code
            positions[n_entries] = index
            n_entries += unsigned(code != column.zero_code)
    else:
        for entry in range(column.start, column.stop):
            row: int = load_item(bins.sparse_rows, entry)
            # The position is stale for a row of another node.
            position = min(workspace.row_positions[row], len(samples) - 1)
            codes[n_entries] = load_item(bins.codes32, entry)
            positions[n_entries] = position
            n_entries += unsigned(load_item(samples, position) == row)
    codes[n_entries] = column.zero_code
    return signed(n_entries)


@device_function
def add_entries(
    node: Record,
    statistics: Records,
    addends: Floats,
    positions: Codes,
    entry_bins: Codes,
    sums: Floats,
    stride: int,
) -> None:
    """Add the entries to cleared histograms, and the rest of each statistic to the bin of zero."""
    for number in range(node.n_statistics):
        statistic = statistics[number]
        histogram = sums[number * stride :]
        rest = statistic.total
        for index in range(len(positions)):
            position = positions[index]
            is_in_range = statistic.start <= position < statistic.stop
            addend = load_item(addends, statistic.first_addend + position) * is_in_range
            histogram[entry_bins[index]] += addend
            rest -= addend
        if len(positions) < node.n_samples:
            histogram[entry_bins[len(positions)]] += rest
