import gzip

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hqnn_forge._tables import read_table

CLEAN = "width,mass,kind\n1.5,20,cat\n-2.25,3e2,dog\n0.1,7,cat\n4,8,dog\n"
FEATURES = [[1.5, 20], [-2.25, 300], [0.1, 7], [4, 8]]
KINDS = ["cat", "dog", "cat", "dog"]
FRAME = pd.DataFrame(FEATURES, columns=["width", "mass"]).assign(kind=KINDS)


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return write


def save_parquet(frame, file):
    duckdb.from_df(frame).write_parquet(str(file))
    return file


def assert_clean(table):
    assert table.features.tolist() == FEATURES
    assert table.labels.tolist() == [0, 1, 0, 1]
    assert [name.lower() for name in table.classes] == ["cat", "dog"]


SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "empty rows": CLEAN.replace("cat\n", "cat\n\n,,\n  \n"),
    "title": "Pets, spring 2024\n\n" + CLEAN,
    "padded title": "Pets,,\n,,\n" + CLEAN,
    "export details": "Exported,2024\nRows,4\n" + CLEAN,
    "label case": CLEAN.replace("7,cat", "7,CAT"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "header case": CLEAN.replace("kind", "Kind"),
    "quotes": CLEAN.replace("1.5", '"1.5"').replace("dog", '"dog"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas index": FRAME.to_csv(),
    "pandas index saved twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "pandas default names": FRAME.set_axis([0, 1, "kind"], axis=1).to_csv(index=False),
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_file_as_people_save_it_gives_the_clean_table(write, content):
    assert_clean(read_table(write(content), "kind"))


REFUSED = {
    "empty cell": (CLEAN.replace("0.1", ""), "data row 3, column 'width': the value is missing"),
    "short row": (CLEAN.replace("0.1,7,cat", "0.1"), "data row 3, column 'mass'"),
    "short first row": (CLEAN.replace("1.5,20,cat", "1.5"), "data row 1, column 'mass'"),
    "long row": (CLEAN.replace("7,cat", "7,cat,9"), "data row 3 has a value in column 4"),
    "spreadsheet error": (CLEAN.replace("0.1", "#N/A"), "data row 3, column 'width': '#N/A'"),
    "infinity": (CLEAN.replace("0.1", "inf"), "'inf' is not a finite number"),
    "thousands": (CLEAN.replace("20", '"1,200"'), "'1,200' is ambiguous"),
    "units row": (CLEAN.replace("kind\n", "kind\ncm,kg,\n"), "data row 1, column 'width': 'cm'"),
    "text column": (FRAME.assign(id=list("abcd")).to_csv(index=False), "column 'id'.*--drop"),
    "no label": (CLEAN.replace("7,cat", "7,"), "data row 3, column 'kind': the label is missing"),
    "NA label": (CLEAN.replace("7,cat", "7,NA"), "data row 3.*the label is missing"),
    "totals row": (CLEAN + "3.35,335,Total\n", "data row 5.*no other row has the label 'Total'"),
    "one class": (CLEAN.replace("dog", "Cat"), "only one class"),
    "data above the header": ("9,9,dog\n" + CLEAN, "row 1 looks like data"),
    "label twice": (CLEAN.replace("width", "kind"), "both column 1 and column 3"),
    "no such label": (CLEAN.replace("kind", "pet"), "columns: 'width', 'mass', 'pet'"),
    "only labels": ("kind\ncat\ndog\n", "no column is left"),
    "header only": ("width,kind\n", "no data rows"),
    "empty": ("", "is empty"),
    "Latin-1": (CLEAN.replace("cat", "chât").encode("latin-1"), "not UTF-8"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_an_ambiguous_file_is_refused_with_the_place(write, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read_table(write(content), "kind")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,x,1", "data row 50,001, column 'x': 'x'"),
        ("a,1,", "data row 50,001, column 'y'"),
        ("a,1,0,,7", "data row 50,001 has a value in column 5"),
        ('"a,1,0\nb,2,1\nc",3,0', "data row 50,001 opens a quote"),
    ],
)
def test_damage_far_down_is_found_while_streaming(write, monkeypatch, row, message):
    monkeypatch.setattr("hqnn_forge._tables.database._CELLS_PER_BLOCK", 2**13)
    file = write("id,x,y\n" + "a,1,0\nb,2,1\n" * 25_000 + row + "\nb,2,1\n")
    with pytest.raises(ValueError, match=message):
        read_table(file, "y", drop=["id"], stream=True)


def test_decisions_are_noted(write):
    table = read_table(write(FRAME.assign(kind=["cat", "dog", "Cat", "dog"]).to_csv()), "kind")
    assert table.notes == (
        "the labels 'cat', 'Cat' count as one class",
        "column 1 is left out as an unnamed row index",
    )


def test_dropped_columns_may_hold_anything(write):
    frame = FRAME.assign(remark=["#1", 'a "b"', "two\nlines", None])
    assert_clean(read_table(write(frame.to_csv(index=False)), "kind", drop=["REMARK"]))


def test_decimal_commas_are_read_on_request_only(write):
    content = CLEAN.replace(",", ";").replace(".", ",")
    assert_clean(read_table(write(content), "kind", decimal_comma=True))
    with pytest.raises(ValueError, match="--decimal-comma"):
        read_table(write(content), "kind")
    with pytest.raises(ValueError, match=r"'1\.200' is ambiguous"):
        read_table(write(content.replace("20", "1.200")), "kind", decimal_comma=True)


def test_a_file_with_no_header_keeps_its_first_row(write):
    assert_clean(read_table(write(CLEAN.partition("\n")[2]), "3"))
    assert read_table(write("0.5,1\n2,3\n")).features.tolist() == [[0.5, 1], [2, 3]]
    assert "read as the header" in read_table(write("0,1\n2,3\n")).notes[0]


def test_numeric_labels_go_by_value(write):
    table = read_table(write("x,y\n1,10\n2,-1\n3,10.0\n4,2\n5,2\n6,-1\n7,10\n"), "y")
    assert table.classes == ("-1", "2", "10")
    assert table.labels.tolist() == [2, 0, 2, 1, 1, 0, 2]


def test_a_column_of_measurements_is_no_label(write):
    with pytest.raises(ValueError, match="more than 1,000 different values"):
        read_table(write("x,y\n" + "".join(f"1,{i / 7}\n" for i in range(2000))), "y")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["a[1]", "a*", "a?", "it's; --", "kind=x/a", "https:/a"])
def test_a_file_name_is_only_a_local_name(tmp_path, write, monkeypatch, name, suffix):
    monkeypatch.chdir(tmp_path)
    write("not,this\n1,2\n", f"a1.{suffix}")
    parquet = save_parquet(FRAME, tmp_path / "source").read_bytes()
    write(CLEAN if suffix == "csv" else parquet, f"{name}.{suffix}")
    assert_clean(read_table(f"{name}.{suffix}", "kind"))


def test_column_names_stay_text(write, tmp_path):
    names = ['a" FROM x; --', "{0} $path", "it's"]
    frame = FRAME.set_axis(names, axis=1)
    for file in write(frame.to_csv(index=False)), save_parquet(frame, tmp_path / "t.parquet"):
        table = read_table(file, "it's")
        assert_clean(table)
        assert table.columns == tuple(names[:2])


def test_compressed_text(write):
    assert_clean(read_table(write(gzip.compress(CLEAN.encode()), "t.csv.gz"), "kind"))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1", "2", "3", "4"], "column 'extra' holds text"),
        ([1.0, None, 3.0, 4.0], "data row 2, column 'extra': the value is missing"),
        (pd.date_range("2024", periods=4), "column 'extra' holds TIMESTAMP"),
    ],
)
def test_parquet_columns_must_be_numbers(tmp_path, column, message):
    file = save_parquet(FRAME.assign(extra=column), tmp_path / "t.parquet")
    with pytest.raises(ValueError, match=message):
        read_table(file, "kind")
    assert_clean(read_table(file, "kind", drop=["extra"]))


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": FEATURES, "kind": KINDS},
        {"kind": np.array(KINDS, "S")[:, None], "width": FRAME.width, "mass": FRAME.mass},
    ],
)
def test_npz_holds_a_matrix_or_columns(tmp_path, arrays):
    np.savez(tmp_path / "t.npz", **arrays)
    assert_clean(read_table(tmp_path / "t.npz", "kind"))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (np.array([{}] * 4), "'extra' cannot be read.*pickle"),
        (list("1234"), "'extra' holds text"),
        (np.ones(4, complex), "'extra' holds complex128"),
        ([1, 2], "'extra' has 2 rows, but 'X' has 4"),
        (np.ones((4, 2, 2)), "one or two dimensions"),
        ([[1, 1], [1, np.nan], [1, 1], [1, 1]], r"data row 2, column 'extra\[1\]'"),
    ],
)
def test_npz_arrays_must_be_columns_of_numbers(tmp_path, extra, message):
    np.savez(tmp_path / "t.npz", X=FEATURES, y=KINDS, extra=extra)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "t.npz", "y")
    assert_clean(read_table(tmp_path / "t.npz", "y", drop=["extra"]))


@pytest.mark.parametrize("name", ["t.npz", "t.parquet", "t.xlsx"])
def test_a_file_of_another_format_is_refused(write, name):
    with pytest.raises(ValueError, match=name):
        read_table(write(CLEAN, name), "kind")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_streaming_gives_the_same_table_on_disk(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("hqnn_forge._tables.database._CELLS_PER_BLOCK", 2**13)
    features = np.random.default_rng(0).normal(size=(30_000, 2))
    labels = np.repeat([2, 0, 1], 10_000)  # each class first appears in another block
    frame = pd.DataFrame(features, columns=["a", "b"]).assign(y=np.array(list("pqr"))[labels])
    file = tmp_path / f"t.{suffix}"
    frame.to_csv(file, index=False) if suffix == "csv" else save_parquet(frame, file)
    table = read_table(file, "y", stream=True)
    assert isinstance(table.features, np.memmap)
    np.testing.assert_array_equal(table.features, features)
    np.testing.assert_array_equal(table.labels, labels)


@given(
    arrays(
        np.float64,
        st.tuples(st.integers(1, 6), st.integers(1, 4)),
        elements=st.floats(allow_nan=False, allow_infinity=False),
    ),
    st.sampled_from(",;\t|"),
)
def test_numbers_survive_a_round_trip_exactly(tmp_path_factory, values, separator):
    file = tmp_path_factory.mktemp("round_trip") / "t.csv"
    pd.DataFrame(values).add_prefix("x").to_csv(file, sep=separator, index=False)
    np.testing.assert_array_equal(read_table(file).features, values)
