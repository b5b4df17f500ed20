"""`committee export`: a saved model as an ONNX file."""

import json
from pathlib import Path

from sklearn.base import BaseEstimator

from committee.cli.progress import waiting
from committee.cli.terminal import echo, show_json
from committee.interop.onnx import to_onnx
from committee.io.atomic import replacing


def run(model: BaseEstimator, output: Path, as_json: bool) -> None:
    with waiting("Exporting"):
        proto = to_onnx(model)
        with replacing(output) as file:
            size = file.write(proto.SerializeToString())
    outputs = [each.name for each in proto.graph.output]
    if as_json:
        metadata = {each.key: json.loads(each.value) for each in proto.metadata_props}
        show_json({"output": str(output), "bytes": size, **metadata, "outputs": outputs})
    else:
        echo(f"Wrote {output}: {size:,} bytes, {len(proto.graph.input):,} input(s).")
        echo(f"It gives {' and '.join(outputs)}.")
