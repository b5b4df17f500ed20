"""Expressions over tensors, which become the nodes of an ONNX graph.

Only what an output depends on is written, and large attributes are computed last of all. So a model
is described quickly, and can be refused before any slow work.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import AttributeProto, GraphProto, NodeProto, helper, numpy_helper

MAX_BYTES = 2**31 - 2**24  # This is protobuf's limit, less room for the metadata.
OPSETS = {"": 21, "ai.onnx.ml": 5}
_MAX_EXPONENT = 709.0  # Beyond this, exp overflows in float64.
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_MAX_NODE_BYTES = 200  # A node takes no more than this, apart from its arrays.

NodeAttribute: TypeAlias = int | float | list[int] | tuple[bytes, ...] | NDArray[np.generic]
TensorLike: TypeAlias = "Tensor | ArrayLike"


class LazyAttributes(NamedTuple):
    """Large attributes of a node, which are computed only when the node is written."""

    compute: Callable[[], Iterable[tuple[str, NodeAttribute]]]
    max_bytes: int


@dataclass(frozen=True, eq=False)
class Tensor:
    """The output of an operator. Most are float64, rows by columns, and broadcast as in NumPy.

    Three operators are not written as nodes: "Input", "Constant", and "SecondOutput", which stands
    for the second output of its input's node.
    """

    operator: str
    inputs: tuple["Tensor", ...] = ()
    attributes: Mapping[str, NodeAttribute] = field(default_factory=dict)
    lazy_attributes: LazyAttributes | None = None
    # A tensor is made after its inputs, so this counter gives a topological order.
    serial: int = field(default_factory=count().__next__)

    __array_ufunc__ = None  # This makes NumPy leave `array * tensor` to `__rmul__`.

    def __add__(self, other: TensorLike) -> "Tensor":
        return apply("Add", self, other)

    def __radd__(self, other: TensorLike) -> "Tensor":
        return apply("Add", other, self)

    def __sub__(self, other: TensorLike) -> "Tensor":
        return apply("Sub", self, other)

    def __rsub__(self, other: TensorLike) -> "Tensor":
        return apply("Sub", other, self)

    def __mul__(self, other: TensorLike) -> "Tensor":
        return apply("Mul", self, other)

    def __rmul__(self, other: TensorLike) -> "Tensor":
        return apply("Mul", other, self)

    def __truediv__(self, other: TensorLike) -> "Tensor":
        return apply("Div", self, other)

    def __matmul__(self, matrix: TensorLike) -> "Tensor":
        # This is no MatMul, since ONNX Runtime folds a factor beside one into it in float32.
        return apply("Gemm", self, matrix)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        return apply("Cast", self, to=tensor_type(dtype))

    def clip(self, low: TensorLike, high: TensorLike) -> "Tensor":
        return apply("Clip", self, low, high)

    def take(self, positions: ArrayLike) -> "Tensor":
        """Some columns or, for a single position, that column as a vector."""
        return apply("Gather", self, np.asarray(positions, np.int64), axis=1)

    def reduce(self, operation: str, axis: int = 1, keepdims: bool = True) -> "Tensor":
        """`operation` is "Sum", "Min" or "Max"."""
        return apply(f"Reduce{operation}", self, [axis], keepdims=int(keepdims))

    def argmax(self) -> "Tensor":
        """A column with the position of each row's largest value. The first wins a tie."""
        return apply("ArgMax", self, axis=1)

    def smallest(self, k: int) -> tuple["Tensor", "Tensor"]:
        """Each row's `k` smallest values in ascending order, and their positions."""
        values = apply("TopK", self, [k], largest=0)
        return values, apply("SecondOutput", values)

    def as_column(self) -> "Tensor":
        """A vector as a matrix of one column."""
        return apply("Unsqueeze", self, [1])

    def fill_nan(self, value: float) -> "Tensor":
        return apply("Where", apply("IsNaN", self), value, self)

    def softmax(self) -> "Tensor":
        return apply("Softmax", self, axis=1)

    def logistic(self) -> "Tensor":
        """One column of log odds as two probabilities, each exact however small."""
        exponents = apply("Min", hstack(self, 0.0 - self), _MAX_EXPONENT)
        return apply("Reciprocal", apply("Exp", exponents) + 1.0)

    def one_hot(self, n_classes: int) -> "Tensor":
        """One column of integer class codes, one-hot encoded."""
        return apply("Equal", self, np.arange(n_classes)).cast(np.float64)


def as_tensor(value: TensorLike) -> Tensor:
    """Numbers and arrays become constants of their own type."""
    if isinstance(value, Tensor):
        return value
    return Tensor("Constant", attributes={"value": np.asarray(value)})


def apply(operator: str, *inputs: TensorLike, **attributes: NodeAttribute) -> Tensor:
    """The output of the ONNX operator with this name."""
    return Tensor(operator, tuple(map(as_tensor, inputs)), attributes)


def hstack(*matrices: Tensor) -> Tensor:
    return matrices[0] if len(matrices) == 1 else apply("Concat", *matrices, axis=1)


def add_all(terms: Iterable[Tensor]) -> Tensor:
    """The sum of the terms, added in order."""
    first, *others = terms
    return sum(others, start=first)


def gather(table: TensorLike, positions: TensorLike) -> Tensor:
    """`table[positions]`."""
    return apply("Gather", table, positions)


def tensor_type(dtype: DTypeLike) -> int:
    """ONNX's code for a NumPy type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def write(graph: GraphProto, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
    """Add the nodes that lead from the inputs to the outputs."""
    tensors = _dependencies(outputs.values())
    size = sum(map(_max_bytes, tensors))
    if size > MAX_BYTES:
        raise ValueError(
            f"As ONNX this model would take up to {size / 2**30:.1f} GiB, and the format holds 2. "
            "Use fewer or smaller trees (n_estimators, min_samples_leaf, max_depth)."
        )
    names = {tensor: name for name, tensor in [*inputs.items(), *outputs.items()]}
    taken = set(names.values())
    free_names = (f"_{number}" for number in count() if f"_{number}" not in taken)
    nodes: dict[Tensor, NodeProto] = {}
    for tensor in tensors:
        if tensor not in names:
            names[tensor] = next(free_names)
        if tensor.operator == "Constant":
            constant = np.asarray(tensor.attributes["value"])
            graph.initializer.append(numpy_helper.from_array(constant, names[tensor]))
        elif tensor.operator == "SecondOutput":
            nodes[tensor.inputs[0]].output[1] = names[tensor]
        elif tensor.operator != "Input":
            nodes[tensor] = _add_node(graph, tensor, names)
            if tensor.operator == "TopK":  # It must have a second output, even if none reads it.
                nodes[tensor].output.append(next(free_names))


def _dependencies(outputs: Iterable[Tensor]) -> Sequence[Tensor]:
    """The outputs and all that they depend on, in topological order."""
    seen = set()
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        if tensor not in seen:
            seen.add(tensor)
            pending += tensor.inputs
    return sorted(seen, key=lambda tensor: tensor.serial)


def _max_bytes(tensor: Tensor) -> int:
    arrays = [each for each in tensor.attributes.values() if isinstance(each, np.ndarray)]
    lazy_bytes = tensor.lazy_attributes.max_bytes if tensor.lazy_attributes else 0
    return _MAX_NODE_BYTES + sum(array.nbytes for array in arrays) + lazy_bytes


def _add_node(graph: GraphProto, tensor: Tensor, names: Mapping[Tensor, str]) -> NodeProto:
    node = graph.node.add(
        op_type=tensor.operator,
        domain="ai.onnx.ml" if tensor.operator in _ML_OPERATORS else "",
        input=[names[each] for each in tensor.inputs],
        output=[names[tensor]],
    )
    for name, attribute in tensor.attributes.items():
        _add_attribute(node, name, attribute)
    if tensor.lazy_attributes:
        for name, attribute in tensor.lazy_attributes.compute():
            _add_attribute(node, name, attribute)
    return node


def _add_attribute(node: NodeProto, name: str, value: NodeAttribute) -> None:
    if isinstance(value, list):
        # `make_attribute` is slow on a long list, since it checks each item's type in Python.
        node.attribute.add(name=name, type=AttributeProto.INTS).ints.extend(value)
    else:
        converted = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        node.attribute.append(helper.make_attribute(name, converted))
