"""Serve an exported model as docs/onnx.md tells a user to: by its metadata alone."""

import json

import numpy as np
import onnx
import pandas as pd
from onnxruntime import InferenceSession, SessionOptions

_TYPES = {"tensor(double)": float, "tensor(int64)": np.int64, "tensor(string)": str}


def serve(proto, X):
    """The outputs in order: the prediction, and any probabilities."""
    onnx.checker.check_model(proto, full_check=True)
    options = SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = InferenceSession(proto.SerializeToString(), options)
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    feed = {
        each.name: _input_tensor(X, metadata[each.name], each.type) for each in session.get_inputs()
    }
    return session.run(None, feed)


def _input_tensor(X, metadata, tensor_type):
    if metadata["column"] is None:
        return np.asarray(X, float)
    column = X[metadata["column"]]
    if column.dtype.kind in "mM":
        since = column if column.dtype.kind == "m" else column - pd.Timestamp(0).as_unit("s")
        return since.to_numpy() / np.timedelta64(1, "s")  # pandas 2 overflows before 1677.
    missing = np.nan if metadata["missing"] is None else metadata["missing"]
    kind = _TYPES[tensor_type]
    values = [kind(missing if pd.isna(value) else value) for value in column.astype(object)]
    return np.array(values, object if kind is str else kind)
