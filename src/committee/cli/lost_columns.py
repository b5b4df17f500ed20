"""Turn a model's warnings of empty or unseen columns into notes on the file."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from committee.data.lost_columns import LostColumnWarning
from committee.data.text_values import quoted
from committee.io.categories import unseen_remark
from committee.io.notes import Notes


@contextmanager
def noting_lost_columns(notes: Notes) -> Iterator[None]:
    """Each column gets one note, however many blocks lack it. Other warnings go on as before."""
    lost: dict[str, LostColumnWarning] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LostColumnWarning)
        yield
    for each in caught:
        if isinstance(each.message, LostColumnWarning):
            lost.setdefault(each.message.column, each.message)
        else:
            warnings.showwarning(each.message, each.category, each.filename, each.lineno)
    for column, warning in lost.items():
        notes.discard(unseen_remark(column))
        notes.add(
            f"{quoted(column)} {warning.problem}. "
            f"It is read as missing in {warning.n_rows:,} consecutive rows"
        )
