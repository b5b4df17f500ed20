"""What the frozen records of a fitted model share."""

from dataclasses import Field, fields
from typing import ClassVar


class FieldsOnly:
    """A mixin for dataclasses, which keeps their cached properties out of pickles and copies."""

    __dataclass_fields__: ClassVar[dict[str, Field]]

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def is_record(kind: type) -> bool:
    """Whether it is a frozen dataclass or a named tuple, whose constructor can check its fields."""
    if hasattr(kind, "__dataclass_params__"):
        return kind.__dataclass_params__.frozen
    return issubclass(kind, tuple) and hasattr(kind, "_fields")
