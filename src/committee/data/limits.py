"""The largest tables that are accepted, in Python and on the command line alike."""

MAX_CLASSES = 1000
MAX_CATEGORIES = 1_000_000  # It applies to each column.
MAX_COLUMNS = 100_000  # A sparse matrix may have more, since its empty columns cost little.
MAX_ROWS = 2**31 - 1  # It applies to the rows that are trained on in one process.


def check_limit(subject: str, count: int, limit: int, unit: str, advice: str = "") -> None:
    """Raise a ValueError such as "y has 1,200 classes; the limit is 1,000.", with any advice."""
    if count > limit:
        raise ValueError(
            f"{subject} has {count:,} {unit}; the limit is {limit:,}. {advice}".strip()
        )
