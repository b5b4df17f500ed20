"""The kinds of derived feature. Each names the table's features by their positions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

Key: TypeAlias = tuple[int, ...]  # Rows that agree in these features are of one level of the key.


class Arithmetic(NamedTuple):
    """Two or three numbers that are combined from the left.

    >>> Arithmetic((0, 1, 2), ("-", "/")).name(["debt", "cash", "assets"])
    '(debt - cash) / assets'
    """

    operands: tuple[int, ...]
    operators: tuple[str, ...]

    def name(self, names: Sequence[str]) -> str:
        text = names[self.operands[0]]
        is_sum = False
        for operator, operand in zip(self.operators, self.operands[1:], strict=True):
            if is_sum and operator in "*/":
                text = f"({text})"
            text = f"{text} {operator} {names[operand]}"
            is_sum = operator in "+-"
        return text


class Statistic(NamedTuple):
    """What the training rows at a row's level of a key have in common.

    It is their "target" mean, their "count", or the "ratio" of one of the row's numbers to their
    mean of it.

    >>> Statistic("ratio", (0, 1), 2).name(["town", "street", "rent"], ["target"])
    'rent / mean rent by town & street'
    """

    kind: Literal["target", "count", "ratio"]
    key: Key
    source: int = 0  # The target's output, or the feature of a ratio.

    def name(self, names: Sequence[str], output_names: Sequence[str]) -> str:
        key = " & ".join(names[feature] for feature in self.key)
        if self.kind == "count":
            return f"count by {key}"
        if self.kind == "target":
            return f"mean {output_names[self.source]} by {key}"
        return f"{names[self.source]} / mean {names[self.source]} by {key}"


Formula: TypeAlias = Arithmetic | Statistic


def features_of(formula: Formula) -> tuple[int, ...]:
    """The table's features that a formula reads."""
    if isinstance(formula, Arithmetic):
        return formula.operands
    return (*formula.key, formula.source) if formula.kind == "ratio" else formula.key
