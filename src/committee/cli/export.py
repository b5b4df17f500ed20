"""`committee export`: a saved model as an ONNX file."""

import json
from pathlib import Path
from typing import Any

from committee.cli.progress import waiting
from committee.cli.terminal import say, show_json
from committee.interop.onnx import to_onnx
from committee.io.atomic import replacing


def run(model: Any, output: Path, as_json: bool) -> None:
    with waiting("Exporting"):
        proto = to_onnx(model)
        with replacing(output) as file:
            size = file.write(proto.SerializeToString())
    outputs = [each.name for each in proto.graph.output]
    if as_json:
        facts = {each.key: json.loads(each.value) for each in proto.metadata_props}
        show_json({"output": str(output), "bytes": size, **facts, "outputs": outputs})
    else:
        say(f"Wrote {output}: {size:,} bytes, {len(proto.graph.input):,} input(s).")
        say(f"It gives {' and '.join(outputs)}.")
