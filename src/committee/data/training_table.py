"""Read the table that a model is to learn from, and complete its schema from the values."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from committee.data.dataset import Dataset
from committee.data.encoders.base import SCORED_KINDS, Encoder
from committee.data.lost_columns import missing_rates
from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.text.scorer import TextScorer
from committee.data.types import TableLike
from committee.engine.runtime.arrays import Floats

_SAMPLED_ROWS = 100


def training_table(schema: Schema, X: TableLike) -> Table:
    """X under this schema, which gains the columns' parts and the rates of missing values.

    >>> import pandas as pd
    >>> X = pd.DataFrame({"sown": pd.to_datetime(["2024-03-04", "2024-03-11"]), "area": [2, 3]})
    >>> schema = training_table(Schema.of(X), X).schema
    >>> schema.feature_names, schema.sources.tolist()
    (('sown', 'area', 'sown [day]'), [0, 1, 0])
    """
    table = Table(schema, X)
    parts = [
        (position, part)
        for position, encoder in schema.encoded.items()
        if encoder.part_names
        for part in _varying_parts(encoder, table.main_numbers[:, position])
    ]
    rates = missing_rates(table)
    table.schema = replace(schema, parts=tuple(parts), missing_rates=rates)
    return table


def _varying_parts(encoder: Encoder, main: NDArray[np.floating]) -> list[str]:
    present = main[~np.isnan(main)].astype(np.float64)

    def varies(name: str, values: Floats) -> bool:
        part = encoder.part(name, values)
        return bool((part != part[:1]).any())

    # A sample settles it for most parts, and spares them a pass over all rows.
    sample = present[:: 1 + len(present) // _SAMPLED_ROWS]
    return [name for name in encoder.part_names if varies(name, sample) or varies(name, present)]


def with_groups_in_table(data: Dataset) -> Dataset:
    """The dataset, with a table that takes its groups along to every member's text scorers."""
    schema = data.table.schema
    if data.groups is None or not schema.positions_of(*SCORED_KINDS):
        return data
    table = data.table.with_schema(schema)
    table.group_codes = data.group_codes
    return replace(data, table=table)


def with_text_scores(data: Dataset, n_threads: int) -> Dataset:
    """The dataset, with scorers that have learned from these rows and from no others."""
    table = data.table
    positions = table.schema.positions_of(*SCORED_KINDS)
    if not positions:
        return data
    groups = table.group_codes if data.group_codes is None else data.group_codes
    scorers = []
    for position in positions:
        documents = table.documents(position)
        scorer = TextScorer.fit(
            documents,
            data.target,
            data.weight,
            groups,
            n_threads,
            keeps_recurring=position not in table.schema.codes,
        )
        if scorer is not None:
            scorers.append((position, scorer))
    scored = table.with_schema(replace(table.schema, scorers=tuple(scorers)))
    return replace(data, table=scored)
