"""Export to ONNX, so that a server needs neither this library nor Python."""

try:
    from committee.interop.onnx.export import to_onnx
except ModuleNotFoundError as error:
    if error.name != "onnx":
        raise
    raise ImportError("Exporting needs the onnx extra: pip install 'committee[onnx]'.") from None

__all__ = ["to_onnx"]
