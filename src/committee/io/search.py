"""Search megabytes of text at once, to spare most files a slower look at each value."""

import pyarrow as pa
import pyarrow.compute as pc


def contains(text: bytes, pattern: str) -> bool:
    """Whether UTF-8 text holds the pattern. Arrow's RE2 is many times as fast as `re` at this."""
    whole = pa.array([text], pa.large_binary()).view(pa.large_string())
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


def may_contain(column: pa.ChunkedArray, pattern: str) -> bool:
    """False only if no string of the column holds the pattern, which must have no anchors."""
    buffers = (chunk.buffers()[-1] for chunk in column.chunks)
    return any(contains(buffer.to_pybytes(), pattern) for buffer in buffers if buffer)
