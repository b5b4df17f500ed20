"""Totals, footnotes and units are left out, and no row of data is."""

import io

import numpy as np
import pandas as pd
import pytest

from committee.io import delimited

REGIONS = ("North", "South", "West")


def shops(sizes=(6, 5, 7), seed=0):
    rng = np.random.default_rng(seed)
    n_rows = sum(sizes)
    return pd.DataFrame(
        {
            "region": np.repeat(REGIONS, sizes),
            "shop": [f"S{number}" for number in range(n_rows)],
            "visits": rng.integers(100, 900, n_rows),
            "sales": rng.uniform(100, 3000, n_rows).round(2),
        }
    )


def with_totals(data, label, grand="Total: all regions", is_above=False):
    def total(rows, **labels):
        return pd.DataFrame([labels | rows[["visits", "sales"]].sum().round(2).to_dict()])

    parts = []
    for region, rows in data.groupby("region"):
        pair = [rows, total(rows, **label(region))]
        parts += reversed(pair) if is_above else pair
    parts.insert(0 if is_above else len(parts), total(data, region=grand))
    return pd.concat(parts)[data.columns]


LABELS = {
    "after the name": lambda region: {"region": f"{region} Total"},
    "before the name": lambda region: {"region": f"Total for {region}"},
    "alone": lambda region: {"region": "Subtotal"},
    "in the second column": lambda region: {"region": region, "shop": "TOTAL"},
    "German": lambda region: {"region": f"{region} Ergebnis"},
    "Chinese": lambda region: {"region": "小计"},
}


@pytest.mark.parametrize("is_above", [False, True])
@pytest.mark.parametrize("label", LABELS)
def test_subtotals_are_skipped_and_counted(read_noting, label, is_above):
    data = shops()
    table, notes = read_noting(with_totals(data, LABELS[label], is_above=is_above).to_csv(index=0))
    assert table["sales"].tolist() == data["sales"].tolist()
    assert tuple(table["region"].cat.categories) == REGIONS
    assert "Skipped 4 row(s) of totals" in notes


@pytest.mark.parametrize("sizes", [(6, 5, 7), (1, 4, 2), (3, 1, 1)])
@pytest.mark.parametrize("columns", ["region sales", "sales visits region", "region shop visits"])
def test_subtotals_among_few_columns_and_rows(read_noting, columns, sizes):
    data = shops(sizes)
    saved = with_totals(data, LABELS["after the name"])[columns.split()]
    table, _ = read_noting(saved.to_csv(index=False, sep=";", decimal=","))
    assert table["region"].tolist() == data["region"].tolist()


def test_subtotals_in_a_workbook(read_noting):
    with_totals(shops(), LABELS["after the name"]).to_excel(saved := io.BytesIO(), index=False)
    table, _ = read_noting(saved.getvalue(), name="t.xlsx")
    assert table["sales"].tolist() == shops()["sales"].tolist()


@pytest.mark.parametrize("columns", ["region shop sales", "region sales"])
def test_totals_and_footnotes_across_blocks(read_noting, monkeypatch, columns):
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 5000)
    data = shops((150, 400, 300))
    saved = with_totals(data, LABELS["after the name"])[columns.split()]
    table, _ = read_noting(saved.to_csv(index=False) + "\nSource: a survey\n")
    assert table["sales"].tolist() == data["sales"].tolist()


@pytest.mark.parametrize("total", ["Total,,99999,", "Total,,,", "Grand total:,-,,88888.5"])
def test_a_total_of_rows_that_were_since_deleted(read_noting, total):
    assert len(read_noting(shops().to_csv(index=False) + total)[0]) == len(shops())


@pytest.mark.parametrize(
    "text",
    [
        "company,revenue\nBP,300\nShell,380\nTotal,240\n",
        "company,country,revenue\nBP,UK,300\nEni,Italy,90\nShell,UK,380\nTotal,France,9000\n",
        "company,country,revenue\nBP,UK,300\nEni,Italy,90\nShell,UK,380\nTotal,,400\n",
        "id,company,sold\n1,BP,1\n2,Shell,0\n3,Total,1\n",
        "product,price,size\nColgate,3.5,100\nColgate Total,3.5,100\nSignal,2,75\n",
        "company,country\nBP,UK\nShell,UK\nTotal,France\n",
        "company\nBP\nShell\nTotal\n",
    ],
)
def test_a_company_may_be_called_total(read_noting, text):
    table, notes = read_noting(text)
    assert len(table) == text.count("\n") - 1
    assert "Skipped" not in notes


@pytest.mark.parametrize("seed", range(10))
def test_many_rows_of_that_company_never_add_up_by_chance(read_noting, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "country": np.repeat([f"Land {letter}" for letter in "abcdefghij"], 30),
            "brand": rng.choice(["BP", "Shell", "Total", "Total Access"], 300),
            "profit": rng.integers(-20 * (seed % 2), 30, 300),
        }
    )
    assert len(read_noting(data.to_csv(index=False))[0]) == 300
    total = f"Grand Total,,{data['profit'].sum()}"
    assert len(read_noting(data.to_csv(index=False) + total)[0]) == 300


@pytest.mark.parametrize(
    "footnotes",
    [
        '\nSource: made up\n"Note: figures are provisional, and rounded"\n',
        "Note: figures are provisional, and rounded\n",
        ",,,\nCompiled by Anna,,,\n,,,\n",
        "* provisional figures\n1) without tax\n",
        "Figures for the last month are estimates\n",
        "Source:,Eurostat,,\n",
        "\n(18 rows)\n",
        "Total,,99999,\n\nSource: made up\n",
    ],
)
def test_footnotes_are_skipped(read_noting, footnotes):
    table, notes = read_noting(shops().to_csv(index=False) + footnotes)
    assert table["region"].tolist() == shops()["region"].tolist()
    assert "below the table" in notes


@pytest.mark.parametrize(
    "text",
    [
        "city,visits\nGraz,1\nBonn,2\nNew York,\n",
        "city,visits\nGraz,1\nBonn,2\nFrankfurt am Main,\n",
        "city,visits\nGraz,\nBonn,\nNew York,\n",
        "review,mood\nit was very good,a\nit was very bad,b\nNote: I did not like it one bit,\n",
        "city\nGraz\nBonn\nNewcastle upon Tyne and its suburbs\n",
    ],
)
def test_a_last_row_with_only_its_first_value_is_data(read_noting, text):
    assert len(read_noting(text)[0]) == 3


@pytest.mark.parametrize("units", [",,1/day,EUR", "-,-,-,$", "[name],,[n],[€]"])
def test_a_row_of_units_is_skipped(read_noting, units):
    header, rows = shops().to_csv(index=False).split("\n", 1)
    table, notes = read_noting(f"{header}\n{units}\n{rows}")
    assert table["visits"].tolist() == shops()["visits"].tolist()
    assert "row of units" in notes


@pytest.mark.parametrize("row", ["North,S0,none,unknown", "North,,many,few", ",,?,5", ",,n/a,"])
def test_a_first_row_of_missing_values_is_data(read_noting, row):
    header, rows = shops().to_csv(index=False).split("\n", 1)
    assert len(read_noting(f"{header}\n{row}\n{rows}")[0]) == len(shops()) + 1


@pytest.mark.parametrize(
    ("sizes", "block_characters"), [((3000, 2500, 10), 30_000), ((20, 3000, 2500), 1 << 23)]
)
def test_totals_in_a_long_file_of_that_company(read_noting, monkeypatch, sizes, block_characters):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", block_characters)
    data = shops(sizes)
    data.loc[5::7, "shop"] = "Total"
    saved = with_totals(data, LABELS["after the name"])
    for frame in data, saved, pd.concat([data, saved[-1:]]):
        assert read_noting(frame.to_csv(index=False))[0]["sales"].tolist() == data["sales"].tolist()


DAYS = "day,n,y\n" + "".join(f"2024-01-{day:02},{day}0,{day}.5\n" for day in range(1, 7))


@pytest.mark.parametrize(
    ("data", "ending"),
    [
        (DAYS, ",210,24\n"),
        (DAYS, "Total,7,2\n"),
        (DAYS, "Total,210,24\nAverage,35,4\n"),
        (DAYS, "End of report\n"),
        ("item,share\na,20%\nb,30%\nc,50%\n", "Total,100%\n"),
        ("item,mass\na,15 kg\nb,20 kg\nc,20 kg\n", "Total,55 kg\n"),
    ],
    ids=["no label", "among dates", "average", "remark", "shares", "units"],
)
def test_other_endings_that_are_not_data(read_noting, data, ending):
    assert read_noting(data + ending)[0].equals(read_noting(data)[0])


@pytest.mark.parametrize("row", [",30,2.5", ",5000,900", ",,1"])
def test_a_last_row_without_a_label_is_data_unless_it_adds_up(read_noting, row):
    assert len(read_noting(DAYS + row)[0]) == 7
