"""A later file need not be saved as the training file was."""

from pathlib import Path

import pytest

from committee.cli import main

ROWS = "city,visits,sales\n" + "".join(
    f"{city},{visits},{visits * price + 0.5}\n"
    for visits in range(20)
    for city, price in [("Köln", 10), ("Graz", 1)]
)
LATER = "city,visits\nGraz,5\nKöln,5\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("later")
    (folder / "t.csv").write_bytes(ROWS.encode("cp1252"))
    flags = "--target sales --method forest --set n_estimators=2 --folds 2 --encoding cp1252"
    assert main(["fit", str(folder / "t.csv"), *flags.split(), "--output", str(folder / "m")]) == 0
    return str(folder / "m")


@pytest.fixture
def predict(model, tmp_path, capsys):
    def run(content, *flags, name="new.csv"):
        Path(tmp_path / name).write_bytes(content)
        capsys.readouterr()
        main(["predict", model, str(tmp_path / name), "--id", "city", *flags])
        return capsys.readouterr()

    return run


def test_the_training_files_encoding_yields_to_a_mark_an_option_and_json(predict):
    expected = predict(LATER.encode("cp1252")).out
    assert "Köln" in expected
    assert predict(LATER.encode("utf-8-sig")).out == expected
    assert predict(LATER.encode("utf-16")).out == expected
    assert predict(LATER.encode(), "--encoding", "utf-8").out == expected
    records = '{"city": "Graz", "visits": 5}\n{"city": "Köln", "visits": 5}'
    assert predict(records.encode(), name="new.jsonl").out == expected


@pytest.mark.parametrize("city", ["Köln", "Łódź"])
def test_utf8_is_not_garbled_by_the_training_files_encoding(predict, city):
    printed = predict(LATER.replace("Köln", city).encode())
    assert not printed.out
    assert "cp1252" in printed.err
    assert "--encoding 'utf-8'" in printed.err


def test_a_mark_that_overrules_the_option_is_named(predict):
    assert "byte-order mark" in predict(LATER.encode("utf-16"), "--encoding", "cp1252").err
    assert not predict(LATER.encode("utf-16"), "--encoding", "utf-16-le").err


def test_totals_and_footnotes_get_no_prediction(predict):
    text = "city,visits\nGraz,15\nGraz,7\nTotal,22\n\nSource: made up\n"
    printed = predict(text.encode())
    assert len(printed.out.splitlines()) == 3
    assert "1 row(s) of totals" in printed.err


def test_an_absent_column_names_the_flag_that_leaves_it_out(predict):
    error = predict(b"city,other\nGraz,1\n").err
    assert error.endswith("The model needs 'visits'. Add it, or fit again with --ignore visits.\n")
