import warnings

import pytest

from committee import read_table


@pytest.fixture
def read_noting(tmp_path):
    """Write a file and read it. The result is the table, and the notes on it as one text."""

    def write_and_read(content, *arguments, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            table = read_table(tmp_path / name, *arguments, **options)
        return table, "\n".join(str(note.message) for note in notes)

    return write_and_read
