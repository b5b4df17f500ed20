"""Expressions over tensors, which become the nodes of an ONNX graph.

Only what an output depends on is written, and bulky attributes are made last of all. So a model is
described in moments, and can be refused before any slow work.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partialmethod
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, helper, numpy_helper

MAX_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the metadata
OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_NODE_BYTES = 200


class Bulk(NamedTuple):
    """Attributes that are made only when they are written."""

    make: Callable[[], Iterable[tuple[str, Any]]]
    most_bytes: int


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor. Most are float64, rows by columns; arithmetic broadcasts as NumPy's does."""

    operator: str
    inputs: tuple["Value", ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    bulk: Bulk | None = None
    serial: int = field(default_factory=count().__next__)  # above those of its inputs

    __array_ufunc__ = None  # so that `array * value` comes here

    def _then(self, operator: str, other: Any) -> "Value":
        return apply(operator, self, other)

    def _after(self, operator: str, other: Any) -> "Value":
        return apply(operator, other, self)

    __add__, __radd__ = partialmethod(_then, "Add"), partialmethod(_after, "Add")
    __sub__, __rsub__ = partialmethod(_then, "Sub"), partialmethod(_after, "Sub")
    __mul__, __rmul__ = partialmethod(_then, "Mul"), partialmethod(_after, "Mul")
    __truediv__, __rtruediv__ = partialmethod(_then, "Div"), partialmethod(_after, "Div")

    def __matmul__(self, matrix: Any) -> "Value":
        # ONNX Runtime folds a factor beside a MatMul into it, in single precision.
        return apply("Gemm", self, matrix)

    def cast(self, dtype: Any) -> "Value":
        return apply("Cast", self, to=tensor_type(dtype))

    def clip(self, low: Any, high: Any) -> "Value":
        return apply("Clip", self, low, high)

    def take(self, positions: Any) -> "Value":
        """Some columns or, for a single position, that column as a vector."""
        return apply("Gather", self, np.asarray(positions, np.int64), axis=1)

    def reduce(self, how: str, axis: int = 1, keep: bool = True) -> "Value":
        return apply(f"Reduce{how}", self, [axis], keepdims=int(keep))

    def argmax(self) -> "Value":
        """A column with the position of each row's largest; the first wins a tie."""
        return apply("ArgMax", self, axis=1)

    def with_axis(self, axis: int = 1) -> "Value":
        return apply("Unsqueeze", self, [axis])

    def filled(self, filler: Any) -> "Value":
        """With `filler` for NaN."""
        return apply("Where", apply("IsNaN", self), filler, self)


def as_value(value: Any) -> Value:
    """Numbers and arrays become constants of their own type."""
    if isinstance(value, Value):
        return value
    return Value("Constant", (), {"value": np.asarray(value)})


def apply(operator: str, *inputs: Any, **attributes: Any) -> Value:
    return Value(operator, tuple(map(as_value, inputs)), attributes)


def beside(*blocks: Value) -> Value:
    return blocks[0] if len(blocks) == 1 else apply("Concat", *blocks, axis=1)


def total(terms: Iterable[Value]) -> Value:
    """Their sum, in order."""
    first, *others = terms
    return sum(others, start=first)


def look_up(table: Any, positions: Value) -> Value:
    return apply("Gather", table, positions)


def softmax(scores: Value) -> Value:
    return apply("Softmax", scores, axis=1)


def logistic(log_odds: Value) -> Value:
    """One column as two probabilities, each exact however small."""
    exponents = apply("Min", beside(log_odds, 0.0 - log_odds), 709.0)
    return apply("Reciprocal", apply("Exp", exponents) + 1.0)


def one_hot(codes: Value, n_classes: int) -> Value:
    """From a column of integers."""
    return apply("Equal", codes, np.arange(n_classes)).cast(np.float64)


def smallest(values: Value, how_many: int) -> tuple[Value, Value]:
    """Each row's smallest values in ascending order, and their positions."""
    found = apply("TopK", values, [how_many], largest=0)
    return found, apply("SecondOutput", found)


def tensor_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def write(graph: GraphProto, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> None:
    """Add the nodes that lead from the inputs to the outputs."""
    needed = _needed(outputs.values())
    if (size := sum(map(_most_bytes, needed))) > MAX_BYTES:
        raise ValueError(
            f"As ONNX this model would take up to {size / 2**30:.1f} GiB, and the format holds 2. "
            "Use fewer or smaller trees (n_estimators, min_samples_leaf, max_depth)."
        )
    names = {value: name for name, value in [*inputs.items(), *outputs.items()]}
    taken = set(names.values())
    free_names = (name for name in map("_{}".format, count()) if name not in taken)
    nodes: dict[Value, NodeProto] = {}
    for value in needed:
        name = names[value] = names.get(value) or next(free_names)
        if value.operator == "Constant":
            graph.initializer.append(numpy_helper.from_array(value.attributes["value"], name))
        elif value.operator == "SecondOutput":
            nodes[value.inputs[0]].output[1] = name
        elif value.operator != "Input":
            nodes[value] = _add_node(graph, value, names)
            if value.operator == "TopK":  # It must have a second output, even if none reads it.
                nodes[value].output.append(next(free_names))


def _needed(outputs: Iterable[Value]) -> Sequence[Value]:
    found, waiting = set(), list(outputs)
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += value.inputs
    return sorted(found, key=lambda value: value.serial)


def _most_bytes(value: Value) -> int:
    arrays = sum(getattr(each, "nbytes", 0) for each in value.attributes.values())
    return _NODE_BYTES + arrays + (value.bulk.most_bytes if value.bulk else 0)


def _add_node(graph: GraphProto, value: Value, names: Mapping[Value, str]) -> NodeProto:
    node = graph.node.add(
        op_type=value.operator,
        domain="ai.onnx.ml" if value.operator in _ML_OPERATORS else "",
        input=[names[each] for each in value.inputs],
        output=[names[value]],
    )
    for name, attribute in value.attributes.items():
        _add_attribute(node, name, attribute)
    for name, attribute in value.bulk.make() if value.bulk else ():
        _add_attribute(node, name, attribute)
    return node


def _add_attribute(node: NodeProto, name: str, value: Any) -> None:
    """A list holds integers. `make_attribute` would look at each one's type, in Python."""
    if isinstance(value, list):
        node.attribute.add(name=name, type=AttributeProto.INTS).ints.extend(value)
    else:
        tensor = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        node.attribute.append(helper.make_attribute(name, tensor))
