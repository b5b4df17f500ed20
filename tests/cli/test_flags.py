"""A message names the parameter in Python, and the flag on the command line."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from committee import read_table
from committee.cli import main
from committee.cli.flags import as_flag
from committee.io.records import ReadOptions

PLAIN = b"a,y\n1,2\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def both_errors(capsys, content, flags="", **options):
    Path("t.csv").write_bytes(content)
    assert main(["fit", "t.csv", "--target", "y", *flags.split()]) == 1
    with pytest.raises(ValueError, match=r".") as caught:
        read_table("t.csv", "y", **options)
    return str(caught.value), capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "flags", "options", "parameter", "flag"),
    [
        (PLAIN, "--sep ab", {"sep": "ab"}, "sep= takes one", "--sep takes one"),
        (PLAIN, "--encoding x", {"encoding": "x"}, "encoding='x' is", "--encoding 'x' is"),
        (PLAIN, "--sheet s", {"sheet": "s"}, "sheet= does not", "--sheet does not"),
        (PLAIN, "--skip-rows 9", {"skip_rows": 9}, "after skip_rows=", "after --skip-rows"),
        (b"3,4\n1,2\n", "", {}, "header=False", "--no-header"),
        (b"a y\n1 2\n", "", {}, "give sep=' '", "give --sep ' '"),
        (b"a,y\n\xfc,1\n", "", {}, "with encoding=", "with --encoding"),
        (b'a,y\n"1,234",1\n5,2\n', "", {}, "or decimal=','", "or --decimal ','"),
        (
            b"a,y\n01/02/2024,1\n03/04/2024,2\n",
            "",
            {},
            "day_first=True or day_first=False",
            "--day-first or --month-first",
        ),
    ],
)
def test_errors(capsys, content, flags, options, parameter, flag):
    in_python, on_the_command_line = both_errors(capsys, content, flags, **options)
    assert parameter in in_python
    assert "--" not in in_python
    assert flag in on_the_command_line
    assert "=" not in on_the_command_line


def test_the_users_own_text_is_left_alone(capsys):
    for error in both_errors(capsys, b"--sep,sep=,{header}\n1,2,3\n"):
        assert "It starts '--sep, sep=, {header}'" in error


def test_notes_from_columns_that_other_threads_read(capsys):
    names = [f"pay{number}" for number in range(8)]
    rows = [["950"] * 8 + ["1"], ["1.200"] * 8 + ["2"]] * 6000
    Path("t.csv").write_text("\n".join(map(";".join, [[*names, "y"], *rows])))
    assert main(["compare", "t.csv", "--target", "y", "--method", "constant", "--jobs", "2"]) == 0
    assert capsys.readouterr().err.count("give --decimal ','") == 8
    with pytest.warns(UserWarning, match="give decimal=','") as caught:
        read_table("t.csv")
    assert len(caught) == 8


def test_every_flag_that_a_message_may_name_exists(capsys):
    main(["predict", "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    parameters = {field.name for field in fields(ReadOptions)} | {"trusted", "max_bytes"}
    parameters.remove("kinds")  # Only training takes these, and no message names them.
    assert {as_flag(name, None) for name in parameters} <= flags
    assert {as_flag("header", False), as_flag("day_first", False)} <= flags
