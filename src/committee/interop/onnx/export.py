"""A whole ONNX model: its inputs, its outputs, and what a server needs to know of them."""

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, ValueInfoProto, helper
from sklearn.base import BaseEstimator

from committee import __version__
from committee.core.base import SingleModel
from committee.core.view import EnsembleView, unfrozen
from committee.data.containers import distinct_names
from committee.data.types import Labels
from committee.interop.onnx.converters import convert
from committee.interop.onnx.graph import OPSETS, Tensor, apply, gather, tensor_type, write
from committee.interop.onnx.inputs import GraphInput, inputs_for
from committee.interop.onnx.predictions import GraphPredictions
from committee.io.file_schema import FileSchema, HasFileSchema

_IR_VERSION = 10  # This is the oldest version that supports our operator sets.


class GraphOutput(NamedTuple):
    tensor: Tensor
    dtype: DTypeLike
    n_columns: int | None = None  # None stands for a vector.


def to_onnx(model: BaseEstimator) -> ModelProto:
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
    estimator = model if isinstance(model, SingleModel) else EnsembleView.of(model).model
    estimator._check_fitted()
    file_schema = model.file_schema if isinstance(model, HasFileSchema) else None
    schema = estimator.schema_
    if not schema.n_columns:
        raise TypeError("Cannot export the model: it was not fitted on a table.")
    inputs, X = inputs_for(schema, file_schema)
    if schema.encoded:
        X.numbers(schema)  # Encoding the whole table first settles the types of the inputs.
    predictions = convert(model, X)
    metadata: dict[str, object] = {}
    if estimator.task_.is_regression:
        outputs = _regressor_outputs(predictions, estimator.n_outputs_)
    else:
        labels = _exported_labels(estimator.task_.classes, file_schema)
        outputs = _classifier_outputs(predictions, labels)
        metadata["classes"] = labels.tolist()

    # A column keeps its name, even if that is "prediction". Only "" is not a valid name in ONNX.
    input_names = ["X" if each.column is None else each.column for each in inputs]
    _, *names = distinct_names(["", *input_names, *outputs])
    named_inputs = dict(zip(names[: len(inputs)], inputs, strict=True))
    named_outputs = dict(zip(names[len(inputs) :], outputs.values(), strict=True))
    proto = _model_proto(type(estimator).__name__, named_inputs, named_outputs)
    metadata = {
        "inputs": {name: each.describe() for name, each in named_inputs.items()},
        **metadata,
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items()})
    return proto


def _regressor_outputs(predictions: GraphPredictions, n_targets: int) -> dict[str, GraphOutput]:
    if n_targets == 1:
        return {"prediction": GraphOutput(predictions.output.take(0), np.float64)}
    return {"prediction": GraphOutput(apply("Identity", predictions.output), np.float64, n_targets)}


def _classifier_outputs(predictions: GraphPredictions, labels: Labels) -> dict[str, GraphOutput]:
    predicted_labels = gather(labels, predictions.predicted_class.take(0))
    outputs = {"prediction": GraphOutput(predicted_labels, labels.dtype)}
    if hasattr(predictions.estimator, "predict_proba"):
        probabilities = apply("Identity", predictions.output)
        outputs["probabilities"] = GraphOutput(probabilities, np.float64, len(labels))
    return outputs


def _exported_labels(classes: Labels, file_schema: FileSchema | None) -> Labels:
    """The classes as booleans, int64 or float64 where they are such, and otherwise as text."""
    if file_schema and file_schema.labels:
        return np.array(file_schema.labels, object)
    if classes.dtype.kind in "biufO":
        numbers = np.array(classes.tolist())
        if numbers.dtype.kind in "biuf" and numbers.tolist() == classes.tolist():
            return numbers
    texts = [label.decode() if isinstance(label, bytes) else str(label) for label in classes]
    return np.array(texts, object)


def _model_proto(
    graph_name: str, inputs: Mapping[str, GraphInput], outputs: Mapping[str, GraphOutput]
) -> ModelProto:
    proto = ModelProto(
        ir_version=_IR_VERSION,
        producer_name="committee",
        producer_version=__version__,
        opset_import=[helper.make_opsetid(domain, version) for domain, version in OPSETS.items()],
    )
    graph = proto.graph
    graph.name = graph_name
    write(
        graph,
        inputs={name: each.tensor for name, each in inputs.items()},
        outputs={name: each.tensor for name, each in outputs.items()},
    )
    for name, graph_input in inputs.items():
        n_columns = graph_input.matrix.n_columns if graph_input.column is None else None
        graph.input.append(_value_info(name, graph_input.dtype, n_columns))
    for name, output in outputs.items():
        graph.output.append(_value_info(name, output.dtype, output.n_columns))
    return proto


def _value_info(name: str, dtype: DTypeLike, n_columns: int | None) -> ValueInfoProto:
    shape: list[str | int] = ["rows"] if n_columns is None else ["rows", n_columns]
    return helper.make_tensor_value_info(name, tensor_type(dtype), shape)
