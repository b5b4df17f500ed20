from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.texts import reviews

from committee import read_table
from committee.data.schema import Schema
from committee.io.file_schema import make_file_schema
from committee.io.reader import Reader
from committee.io.records import ReadOptions
from committee.io.roles import find_roles

TRAINING = "when;sex;size;zip;y\n25/03/2024;female;1,5;02134;a\n02/04/2024;male;2.000;10001;b\n"


@pytest.fixture
def read_like(tmp_path):
    def read(training, later, target="y", **options):
        (tmp_path / "old.csv").write_text(training)
        (tmp_path / "new.csv").write_text(later)
        reader = Reader(tmp_path / "old.csv", ReadOptions(**options))
        frame = reader.read([target])
        roles = find_roles(frame, {target: "target"}, keep=list(frame))
        file_schema = make_file_schema(reader.columns, roles, reader.options)
        model = SimpleNamespace(
            file_schema=file_schema, schema_=Schema.of(file_schema.apply(frame))
        )
        return read_table(tmp_path / "new.csv", like=model)

    return read


@pytest.mark.parametrize(
    "later",
    [
        "when;sex;size;zip\n01/02/2024;female;1.234;02134\n",
        "ZIP;Size ;other;sex;when\n2134;1234;x;Female ;2024-02-01\n",
        "when,sex,size,zip\n45323,female,1234.0,2134.0\n",
    ],
)
def test_one_row_is_read_as_the_training_file_was(read_like, later):
    assert read_like(TRAINING, later).iloc[0].to_dict() == {
        "when": pd.Timestamp(2024, 2, 1),
        "sex": "female",
        "size": 1234,
        "zip": "02134",
    }


def test_unseen_categories_are_counted_and_empty_columns_keep_their_kind(read_like):
    with pytest.warns(UserWarning, match="'sex' has categories unseen.*2 cells, such as 'x'"):
        frame = read_like(TRAINING, "when,sex,size,zip\n,x,,\n,y,,\n")
    assert frame.drop(columns="sex").isna().all(axis=None)
    assert frame["zip"].dtype == "category"


def test_missing_columns_are_named(read_like):
    with pytest.raises(ValueError, match="no column 'sex', 'zip'"):
        read_like(TRAINING, "when,size\n,1\n")


@pytest.mark.parametrize("later", ["5,u\n", "a,5,u\n"])
def test_without_a_header_the_target_may_be_left_out(read_like, later):
    frame = read_like("a,1,u\nb,2,v\n", later, "column0", header=False)
    assert frame.to_dict("list") == {"column1": [5], "column2": ["u"]}


def test_roles():
    rng = np.random.default_rng(0)
    columns = {
        "CustomerId": (rng.permutation(40) + 700, "id"),
        "row": (np.arange(40), "id"),
        "code": (pd.Categorical([f"c{n}" for n in range(40)]), "id"),
        "review": (pd.Categorical(reviews(40)[0]), "feature"),
        "same": ([3] * 40, "constant"),
        "nothing": ([np.nan] * 40, "empty"),
        "flag": ([1, np.nan] * 20, "feature"),
        "year": (np.arange(1980, 2020), "feature"),
        "paid": (rng.permutation(40) * 7, "feature"),
        "shop_id": ([1, 2] * 20, "feature"),
    }
    frame = pd.DataFrame({name: values for name, (values, _) in columns.items()})
    assert find_roles(frame, {}, ()) == {name: role for name, (_, role) in columns.items()}


def test_a_model_that_recorded_no_kinds_gets_its_columns_as_it_learned_them(tmp_path):
    """Such are other libraries' models, and those that the first release fitted in Python."""
    (tmp_path / "new.csv").write_text(
        "order_date,term,month,size\n"
        "20240105,36 months,Mar-23,2K\n20240206,60 months,Apr-23,3\n20240307,36 months,May-23,4\n"
    )
    model = SimpleNamespace(feature_names_in_=["order_date", "term", "month", "size"])
    with pytest.warns(UserWarning, match="'size' holds numbers, so other text is read as missing"):
        frame = read_table(tmp_path / "new.csv", like=model)
    assert frame["order_date"].tolist() == [20240105, 20240206, 20240307]
    assert frame["term"].tolist() == ["36 months", "60 months", "36 months"]
    assert frame["month"].tolist() == ["Mar-23", "Apr-23", "May-23"]
    np.testing.assert_array_equal(frame["size"], [np.nan, 3, 4])
