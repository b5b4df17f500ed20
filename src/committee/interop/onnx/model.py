"""A whole ONNX model: its inputs, its outputs, and what a server needs to know of them."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, helper

from committee import __version__
from committee.core.base import SingleModel
from committee.core.view import EnsembleView, unfrozen
from committee.data.containers import distinct_names
from committee.interop.onnx.graph import OPSETS, Value, apply, look_up, tensor_type, write
from committee.interop.onnx.inputs import inputs_for
from committee.interop.onnx.models import convert
from committee.io.file_schema import FileSchema
from committee.pipeline import TrainedPipeline

_IR_VERSION = 10  # the oldest that goes with our operator sets

Output = tuple[Value, Any, list[int]]  # with its type, and its shape after the rows


def to_onnx(model: Any) -> ModelProto:
    """A fitted model as an ONNX graph that gives the same predictions.

    Parameters
    ----------
    model : estimator
        One of ours, also from `load`. Its members may be ours, or scikit-learn's linear models.

    Returns
    -------
    onnx.ModelProto
        Fitted on an array of numbers, it takes one float64 matrix, "X"; otherwise a vector for each
        column, by name. It gives "prediction" and, where the model has them, "probabilities". Its
        metadata lists the "inputs" and the "classes", as JSON.

    Raises
    ------
    TypeError
        If a member cannot be exported. The message names it.
    ValueError
        If the graph would pass the format's limit of 2 GiB.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from committee import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["low", "high"])
    >>> session = InferenceSession(to_onnx(tree).SerializeToString())
    >>> session.run(["prediction"], {"X": [[0.5], [0.6]]})[0].tolist()
    ['low', 'high']
    """
    model = unfrozen(model)
    inner = model if isinstance(model, SingleModel) else EnsembleView.of(model).model
    inner._check_fitted()
    recipe = model.file_schema if isinstance(model, TrainedPipeline) else None
    schema = inner.schema_
    if not schema.n_columns:
        raise TypeError("Cannot export the model: it was not fitted on a table.")
    inputs, X = inputs_for(schema, recipe)
    if schema.codes:
        X.numbers(schema)  # The whole table's categories settle the inputs' types.
    labels = None if inner.task_.is_regression else _labels(inner.task_.classes, recipe)
    outputs = _outputs(model, convert(model, X), labels, inner.n_outputs_)

    # A column keeps its name, even one that is called "prediction"; only "" is no name in ONNX.
    wanted = ["X" if each.column is None else each.column for each in inputs]
    _, *names = distinct_names(["", *wanted, *outputs])
    fed = dict(zip(names, inputs, strict=False))
    given = dict(zip(names[len(inputs) :], outputs.values(), strict=True))

    proto = ModelProto(
        ir_version=_IR_VERSION,
        producer_name="committee",
        producer_version=__version__,
        opset_import=[helper.make_opsetid(*each) for each in OPSETS.items()],
    )
    graph = proto.graph
    graph.name = type(inner).__name__
    write(graph, {n: each.value for n, each in fed.items()}, {n: o[0] for n, o in given.items()})
    for name, each in fed.items():
        shape = [schema.n_columns] if each.column is None else []
        graph.input.append(_declared(name, each.dtype, shape))
    graph.output.extend(_declared(name, *output[1:]) for name, output in given.items())
    facts: dict[str, Any] = {"inputs": {name: each.describe() for name, each in fed.items()}}
    facts |= {} if labels is None else {"classes": labels.tolist()}
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in facts.items()})
    return proto


def _outputs(model: Any, answers: Any, labels: Any, n_targets: int) -> dict[str, Output]:
    if labels is None:
        if n_targets > 1:
            return {"prediction": (apply("Identity", answers.output), np.float64, [n_targets])}
        return {"prediction": (answers.output.take(0), np.float64, [])}
    outputs: dict[str, Output] = {
        "prediction": (look_up(labels, answers.winner.take(0)), labels.dtype, [])
    }
    if hasattr(model, "predict_proba"):
        outputs["probabilities"] = apply("Identity", answers.output), np.float64, [len(labels)]
    return outputs


def _labels(classes: NDArray[Any], recipe: FileSchema | None) -> NDArray[Any]:
    """Booleans, int64 or float64 where they are such; all others as their text."""
    if recipe and recipe.labels:
        return np.array(recipe.labels, object)
    if classes.dtype.kind in "biufO":
        plain = np.array(classes.tolist())
        if plain.dtype.kind in "biuf" and plain.tolist() == classes.tolist():
            return plain
    texts = (each.decode() if isinstance(each, bytes) else str(each) for each in classes)
    return np.array([*texts], object)


def _declared(name: str, dtype: Any, shape: list[int]) -> Any:
    return helper.make_tensor_value_info(name, tensor_type(dtype), ["rows", *shape])
