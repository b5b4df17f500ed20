"""The upgrades of stored states that do more than add, rename or remove a name."""

from committee.data.encoders.base import Encoder
from committee.data.encoders.category import CategoryEncoder
from committee.data.encoders.values import ValueEncoder
from committee.data.parsing.value_format import ValueFormat


def levels_to_encoders(state: dict[str, object]) -> dict[str, object]:
    """A schema once listed levels, which matched exactly, and times, which gave only seconds."""
    levels = state["levels"] or ()
    times = state["times"]
    if not isinstance(levels, tuple | list) or not isinstance(times, tuple | None):
        raise ValueError("a schema's levels or times are not sequences")
    encoders: list[Encoder | None] = [
        None if each is None else CategoryEncoder(each, is_exact=True) for each in levels
    ]
    for position, kind in times or ():
        encoders[position] = ValueEncoder(ValueFormat(kind))
    return {
        "names": state["names"],
        "n_columns": state["n_columns"],
        "encoders": tuple(encoders),
        "checks_times": times is not None,
        "given_kinds": (),
        "parts": (),
        "scorers": (),
        "missing_rates": None,
    }
