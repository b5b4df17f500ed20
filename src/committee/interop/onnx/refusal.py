"""The error for a part of a model that cannot be exported."""

_EXPORTABLE = "one of committee's estimators or a linear model"


def cannot_export(part: object, where: str, instead: str = _EXPORTABLE) -> TypeError:
    """`where` locates the part for the user, as in "member 'svm' of the model"."""
    return TypeError(
        f"Cannot export {where}: {type(part).__name__} has no ONNX form here. Replace it with "
        f"{instead}, or keep the model with committee.save."
    )
