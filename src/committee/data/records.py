"""What the frozen records of a fitted model share."""

from dataclasses import fields
from typing import Any


class FieldsOnly:
    """For dataclasses with cached properties: pickles and copies hold the fields alone."""

    def __getstate__(self: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def is_record(kind: type) -> bool:
    """Whether it is a frozen dataclass or a named tuple, whose constructor can check its fields."""
    if hasattr(kind, "__dataclass_params__"):
        return kind.__dataclass_params__.frozen
    return issubclass(kind, tuple) and hasattr(kind, "_fields")
