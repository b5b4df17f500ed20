"""Remarks for the user on what reading a file found."""

from typing import SupportsInt


class Notes:
    """What the user should know of a file. The same remark on later rows adds to its count."""

    def __init__(self) -> None:
        self.n_empty_rows = 0  # These deserve a remark only where output must line up with input.
        self._counts: dict[str, int] = {}
        self._examples: dict[str, str] = {}

    def add(self, remark: str, count: SupportsInt = 0, example: str = "") -> None:
        """Record a sentence that has no full stop, and how many values it is about."""
        self._counts[remark] = self._counts.get(remark, 0) + int(count)
        self._examples.setdefault(remark, example)

    def discard(self, remark: str) -> None:
        """Forget a remark, if it was made."""
        self._counts.pop(remark, None)

    def lines(self) -> list[str]:
        """Each remark as a full sentence. Sorting makes the order independent of threads."""
        return [self._line(remark) for remark in sorted(self._counts)]

    def _line(self, remark: str) -> str:
        count = self._counts[remark]
        if count == 0:
            return f"{remark}."
        unit = "cell," if count == 1 else "cells, such as"
        return f"{remark}: {count:,} {unit} {self._examples[remark]}."
