"""Find the subtotals and totals among a table's rows.

A label never suffices, since a company may be called Total. The row's numbers must add up other
rows, or the row must be shaped as no row of data is.
"""

import re
from collections import Counter
from enum import IntEnum
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from committee.data.parsing.numbers import find_decimal_mark, parse_numbers
from committee.data.parsing.strings import WHITESPACE, to_mask
from committee.engine.runtime.arrays import Floats, Indices, Mask
from committee.io.mixed_columns import as_shown, declared_numbers, shown_values, without_numbers
from committee.io.search import may_contain

_WORD = (
    r"(?:grand |sub[- ]?|sous-)?tota(?:le?s?|a?l|ux|li|lt)|sum|summa|suma"
    r"|(?:gesamt|zwischen|end)?summe|(?:ins)?gesamt|(?:gesamt)?ergebnis|razem|итого|всего"
)
_UNSPACED_WORD = "合计|合計|总计|總計|総計|小计|小計|汇总|集計|합계|소계"
_ANY_WORD = f"(?i){_WORD}|{_UNSPACED_WORD}"
_LABEL = rf"(?i)^\PL*({_WORD})(\PL|$)|(\PL({_WORD})|{_UNSPACED_WORD})\PL*$"
_LETTERS = re.compile(r"^[^\W\d]|[^\W\d]{2}")
_PLAIN_LABEL = re.compile(rf"(?i)\W*({_WORD}|{_UNSPACED_WORD})\W*([:(].*)?")
_STATISTIC = re.compile(r"(?i)(average|avg|mean|median|count|m(in|ax)(imum)?|mittelwert)\W*")
_UNIT = r" ?\pL[\pL.]*$|^[A-Z]{3} "

_SEARCHED_COLUMNS = 50
_MAX_LABEL_COLUMNS = 5
_MAX_LABEL_BYTES = 80
_SAMPLED_ROWS = 2000
_PROBED_ROWS = 20
_PROBED_NUMBERS = 200
_MAX_EARLIER_TOTALS = 1000  # A total of subtotals may reach back over this many.
# After so many rows that are no totals, a label or the word itself is taken for data.
_MAX_REJECTIONS_OF_LABEL = 100
_MAX_REJECTIONS = 1000
_TOLERANCE = 1e-3  # The rows may have been rounded after they were added up.
# Small numbers of a few rows often add up by chance.
_MIN_TELLING_ROWS = 5
_MIN_TELLING_SUM = 10
_MIN_MANY_ROWS = 10
_MIN_FILLED_SHARE = 0.9
_OUTSIZED_RATIO = 2
_MIN_SHARE_OF_SUM = 0.9

_Strings: TypeAlias = NDArray[np.object_]


class _Evidence(IntEnum):
    """How sure it is that a row is a total."""

    NONE = 0
    WEAK = 1  # It counts only in a table that has other totals.
    STRONG = 2  # It counts if most rows with the same label are totals.
    CERTAIN = 3


class _Candidate(NamedTuple):
    """A row whose label may be that of a total."""

    row: int
    column: int
    label: str


class TotalsFinder:
    """Finds the totals in one block of a file after another."""

    def __init__(self, decimal: str | None) -> None:
        self.labels: list[str] = []  # Of all the totals so far.
        self._decimal = decimal
        self._previous: pa.Table | None = None

    def find(self, table: pa.Table, ends_file: bool) -> Indices:
        """The positions of this block's totals, which may add up rows of the one before too."""
        previous, self._previous = self._previous, table
        if not (self.labels or self._is_promising(table, previous is None, ends_file)):
            return np.array([], np.intp)
        both = table if previous is None else pa.concat_tables([previous, table])
        offset = len(both) - len(table)
        totals = _find_totals(both, self._decimal, ends_file)
        totals = [each for each in totals if each.row >= offset]
        self.labels += [each.label for each in totals]
        return np.array([each.row - offset for each in totals], np.intp)

    def _is_promising(self, table: pa.Table, starts_file: bool, ends_file: bool) -> bool:
        """A quick look at a file with no totals so far, since a search parses every number."""
        if starts_file and len(table) <= 2 * _SAMPLED_ROWS:
            return True
        columns = list(_label_columns(table).values())
        if not starts_file:
            # This deep in a file, a first subtotal is looked for only in rows that lack some text.
            blanks = [column.is_null() for column in columns if column.null_count]
            has_blank = reduce(pc.or_, blanks) if blanks else None
            columns = [column.filter(has_blank) for column in columns] if blanks else []
        counts = Counter[str]()
        for column in columns:
            counts.update(column.take(_labelled_rows(column)).to_pylist())
        n_rare = sum(count for count in counts.values() if count <= _MAX_REJECTIONS_OF_LABEL)
        if 0 < n_rare <= _MAX_REJECTIONS:
            return True
        if counts and _find_totals(table[:_SAMPLED_ROWS], self._decimal, ends_file=False):
            return True
        return ends_file and bool(_find_totals(table[-_SAMPLED_ROWS:], self._decimal, ends_file))


def _find_totals(table: pa.Table, decimal: str | None, ends_file: bool) -> list[_Candidate]:
    candidates = _find_candidates(table, ends_file)
    if not candidates:
        return []
    numbers, texts = _parse(table, decimal)
    totals = _Search(numbers, texts, candidates, ends_file).run()
    # Pivot tables may put each total above its rows, so the others are tried in reverse order.
    last = len(table) - 1
    others = [each._replace(row=last - each.row) for each in candidates if each.row not in totals]
    if others:
        numbers[list(totals)] = 0
        texts = {position: text[::-1] for position, text in texts.items()}
        upwards = _Search(numbers[::-1], texts, others[::-1], ends_file=False).run()
        totals |= {last - row for row in upwards}
    found = [each for each in candidates if each.row in totals]
    return found + _statistics_below(table, found[-1]) if found and ends_file else found


def _statistics_below(table: pa.Table, total: _Candidate) -> list[_Candidate]:
    """The rows below the last total, if they are all such as Average and Count."""
    first = total.row + 1
    labels = shown_values(table.column(total.column)[first : first + _PROBED_ROWS])
    if first + len(labels) < len(table) or not all(map(_STATISTIC.fullmatch, labels)):
        return []
    return [_Candidate(row, total.column, label) for row, label in enumerate(labels, first)]


def _find_candidates(table: pa.Table, ends_file: bool) -> list[_Candidate]:
    """The rows with a fitting label, and a last row that has none, as below a bare =SUM()."""
    found: dict[int, _Candidate] = {}
    columns = _label_columns(table)
    for position, column in columns.items():
        rows = _labelled_rows(column)
        for row, label in zip(rows.tolist(), column.take(rows).to_pylist(), strict=True):
            found.setdefault(row, _Candidate(row, position, label.strip()))
    last = len(table) - 1
    if (
        ends_file
        and last > 0
        and columns
        and not any(each[last].is_valid for each in columns.values())
    ):
        found[last] = _Candidate(last, min(columns), label="")
    return sorted(found.values())


def _label_columns(table: pa.Table) -> dict[int, pa.ChunkedArray]:
    """The columns in which a total may have its label, by their positions."""
    columns: dict[int, pa.ChunkedArray] = {}
    for position in range(min(table.num_columns, _SEARCHED_COLUMNS)):
        column = as_shown(table.column(position))
        if not pa.types.is_string(column.type) or len(columns) == _MAX_LABEL_COLUMNS:
            continue
        if position == 0 or any(map(_LETTERS.search, shown_values(column[:_PROBED_ROWS]))):
            columns[position] = column
    return columns


def _labelled_rows(column: pa.ChunkedArray) -> Indices:
    is_short = pc.less_equal(pc.binary_length(column), _MAX_LABEL_BYTES)
    short = column if pc.all(is_short).as_py() else column.filter(is_short)
    labels = []
    if may_contain(short, _ANY_WORD):
        distinct = short.unique()
        labels = distinct.filter(pc.match_substring_regex(distinct, _LABEL))
    if not len(labels):
        return np.array([], np.intp)
    return np.flatnonzero(to_mask(pc.is_in(column, labels)))


def _parse(table: pa.Table, decimal: str | None) -> tuple[Floats, dict[int, _Strings]]:
    """The columns of numbers with 0 for a missing value, and the others by their positions."""
    mark = decimal or find_decimal_mark(without_numbers(table)) or "."
    numbers = []
    texts = {}
    for position, column in enumerate(table.columns):
        declared = declared_numbers(column)
        text = pc.utf8_trim(as_shown(column).cast(pa.string()).combine_chunks(), WHITESPACE)
        probe = text.drop_null()[:_PROBED_NUMBERS]
        is_text = _are_mostly_text(probe, mark)
        if is_text and not _are_mostly_text(pc.replace_substring_regex(probe, _UNIT, ""), mark):
            text = pc.replace_substring_regex(text, _UNIT, "")
            is_text = False
        if is_text and 2 * np.count_nonzero(~np.isnan(declared)) < len(text):
            texts[position] = text.fill_null("").to_numpy(zero_copy_only=False)
        else:
            numbers.append(np.where(np.isnan(declared), parse_numbers(text, mark), declared))
    matrix = np.array(numbers).reshape(len(numbers), len(table)).T
    return np.nan_to_num(matrix, posinf=0, neginf=0), texts


def _are_mostly_text(strings: pa.Array, mark: str) -> bool:
    return bool(2 * np.isnan(parse_numbers(strings, mark)).sum() > len(strings))


def _start_with_digits(strings: _Strings) -> bool:
    probe = strings[:_PROBED_NUMBERS]
    return len(probe) > 0 and all(string[:1].isdigit() for string in probe)


class _Search:
    """One pass down the rows, in which each total ends a group and is left out of later sums."""

    def __init__(
        self,
        numbers: Floats,
        texts: dict[int, _Strings],
        candidates: list[_Candidate],
        ends_file: bool,
    ) -> None:
        self.numbers = numbers.copy()
        self.candidates = candidates
        self.last_row = len(numbers) - 1 if ends_file else None
        self.is_data = np.ones(len(numbers), bool)
        self.is_data[[each.row for each in candidates]] = False
        self.largest = np.abs(numbers[self.is_data]).max(axis=0, initial=0)
        # A blank tells nothing in a column that the rows of data often leave blank too.
        min_filled = _MIN_FILLED_SHARE * self.is_data.sum()
        self.texts = {
            position: text
            for position, text in texts.items()
            if np.count_nonzero(text[self.is_data] != "") >= min_filled
        }
        # No company is named in a column of numbers or dates.
        self.columns_of_figures = {
            position
            for position in {each.column for each in candidates}
            if position not in texts or _start_with_digits(texts[position][self.is_data])
        }
        self.running_sums = np.cumsum(np.pad(numbers, [(1, 0), (0, 0)]), axis=0)
        self.sum_of_totals = np.zeros(numbers.shape[1])
        # The row below each total, and the sum of the data above that row.
        self.starts = [0]
        self.sums_above = [self._sum_above(0)]

    def run(self) -> set[int]:
        """The rows of totals."""
        found: dict[_Candidate, _Evidence] = {}
        rejections = Counter[str]()
        n_rejections = 0
        for candidate in self.candidates:
            is_data = (
                rejections[candidate.label] >= _MAX_REJECTIONS_OF_LABEL
                or n_rejections >= _MAX_REJECTIONS
            )
            if is_data and candidate.row != self.last_row and not self._is_bare(candidate):
                continue
            if evidence := self._evidence(candidate):
                found[candidate] = evidence
                self._end_group(candidate.row)
            else:
                rejections[candidate.label] += 1
                n_rejections += 1
        if max(found.values(), default=_Evidence.NONE) <= _Evidence.WEAK:
            return set()
        # Among many rows of a company called Total, a few will add up by chance.
        n_labelled = Counter(each.label for each in self.candidates)
        n_found = Counter(each.label for each in found)
        return {
            each.row
            for each, evidence in found.items()
            if evidence == _Evidence.CERTAIN or 2 * n_found[each.label] > n_labelled[each.label]
        }

    def _sum_above(self, row: int) -> Floats:
        """The sum of the data above a row, which must lie below all the totals so far."""
        return self.running_sums[row] - self.sum_of_totals

    def _end_group(self, row: int) -> None:
        self.sum_of_totals = self.sum_of_totals + self.numbers[row]
        self.numbers[row] = 0
        self.starts.append(row + 1)
        self.sums_above.append(self._sum_above(row + 1))

    def _evidence(self, candidate: _Candidate) -> _Evidence:
        row = candidate.row
        if row == 0:
            return _Evidence.NONE
        if self._has_shape_of_total(candidate):
            return _Evidence.CERTAIN
        # Only a total that follows another can add up more than the latest group.
        n_earlier = _MAX_EARLIER_TOTALS if self.starts[-1] == row else 1
        own_starts = self._starts_of_own_group(candidate)
        starts = [0, *self.starts[-n_earlier:], *own_starts]
        above = [self.sums_above[0], *self.sums_above[-n_earlier:]]
        sums = self._sum_above(row) - np.array([*above, *map(self._sum_above, own_starts)])
        values = self.numbers[row]
        is_sum = np.isclose(sums, values, rtol=_TOLERANCE, atol=0) & (values != 0)
        matching = np.flatnonzero(is_sum.any(axis=1))
        evidence = (self._weigh(candidate, starts[each], is_sum[each]) for each in matching)
        return max(evidence, default=_Evidence.NONE)

    def _weigh(self, candidate: _Candidate, start: int, is_sum: Mask) -> _Evidence:
        """How much it says that these of the row's numbers are the sums from `start` on."""
        terms = np.abs(self.numbers[start : candidate.row])
        values = np.abs(self.numbers[candidate.row])
        is_last = candidate.row == self.last_row
        share = is_sum.sum() / np.count_nonzero(values)  # The others may be means or ratios.
        is_bare = bool(candidate.label) and self._is_bare(candidate)
        if is_bare and (len(terms) > 1 or self._names_group(candidate)):
            return _Evidence.CERTAIN
        is_telling = is_sum & ((values >= _MIN_TELLING_SUM) | (len(terms) >= _MIN_TELLING_ROWS))
        if is_last and share == 1 and _PLAIN_LABEL.fullmatch(candidate.label):
            is_telling |= is_sum & (len(terms) > 2 and not self._other_texts(candidate))
        # With terms of both signs, a sum may be as small as any of them.
        if not (is_last and len(terms) >= _MIN_TELLING_ROWS and share == 1):
            is_telling &= values > terms.max(axis=0, initial=0)
        if is_telling.any() and len(terms) >= _MIN_MANY_ROWS and (is_last or is_telling.sum() > 1):
            return _Evidence.CERTAIN
        if is_telling.any() and (2 * share >= 1 or len(terms) >= _MIN_MANY_ROWS):
            return _Evidence.STRONG
        return _Evidence.WEAK if 2 * share >= 1 and candidate.label else _Evidence.NONE

    def _has_shape_of_total(self, candidate: _Candidate) -> bool:
        """Whether it is a total even if it adds up nothing, as after rows were filtered out."""
        is_plain = bool(_PLAIN_LABEL.fullmatch(candidate.label))
        is_last = candidate.row == self.last_row
        values = np.abs(self.numbers[candidate.row])
        is_outsized = (values > _OUTSIZED_RATIO * self.largest) & (self.largest > 0)
        if is_plain and is_last and candidate.column in self.columns_of_figures:
            return not any(self._other_texts(candidate))
        if self._is_bare(candidate):
            if not values.any():
                return self._names_group(candidate) or (is_plain and is_last)
            return bool(is_outsized.any()) and (is_plain or self._names_group(candidate))
        if not (is_plain and is_last) or any(self._other_texts(candidate)):
            return False
        is_near_sum = values >= _MIN_SHARE_OF_SUM * np.abs(self._sum_above(candidate.row))
        return candidate.row >= _MIN_MANY_ROWS and bool((is_outsized & is_near_sum).any())

    def _other_texts(self, candidate: _Candidate) -> list[str]:
        others = (text for position, text in self.texts.items() if position != candidate.column)
        return [text[candidate.row].strip("-") for text in others]

    def _is_bare(self, candidate: _Candidate) -> bool:
        """Whether it lacks the text that rows of data have, or its label is among numbers."""
        others = self._other_texts(candidate)
        if others:
            return not any(others)
        return candidate.column in self.columns_of_figures

    def _names_group(self, candidate: _Candidate) -> bool:
        return any(
            self._is_named(text[candidate.row - 1], candidate) for text in self.texts.values()
        )

    def _is_named(self, group: str, candidate: _Candidate) -> bool:
        label = candidate.label.casefold()
        return bool(group) and f" {group.casefold()} " in f" {label} " and group.casefold() != label

    def _starts_of_own_group(self, candidate: _Candidate) -> list[int]:
        """Where the rows start that its label names, or that share a value to the label's left."""
        row = candidate.row
        latest = self.starts[-1]
        # The first row may be a total of those below.
        starts = [1] if latest == 0 and not self.is_data[0] else []
        for position, text in self.texts.items():
            group = text[row - 1]
            is_shared = position < candidate.column and text[row] == group
            if is_shared or self._is_named(group, candidate):
                others = np.flatnonzero(text[latest:row] != group)
                starts += [latest + int(others[-1]) + 1] if len(others) else []
        return starts
