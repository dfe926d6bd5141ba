"""The command on tensors and labels in text, as people, spreadsheets and other programs save them."""

import io

import numpy as np
import pytest
from commands import read_as, report, save_identity
from numpy.testing import assert_array_equal

f32, f64, i64 = np.float32, np.float64, np.int64
X = [[1.5, -2, 0.25], [4, 5e-3, 6]]
CSV = "1.5,-2,0.25\n4,5e-3,6\n"
ANY = [None, None]


def savetxt(array, **options):
    file = io.StringIO()
    np.savetxt(file, array, **options)
    return file.getvalue()


def decimal_commas(separator):
    return CSV.replace(",", separator).replace(".", ",")


@pytest.mark.parametrize(
    ("text", "note"),
    [
        *[(CSV.replace(",", separator), "") for separator in (",", ", ", ";", " ; ", "\t", " ", "   ", "|")],
        *[(decimal_commas(separator), "decimal commas") for separator in (";", "\t", " ")],
        *[(CSV.replace("\n", end), "") for end in ("\r\n", "\r", "\r\r\n", ",\n", ",,\r\n")],
        *[(CSV.encode(encoding), "") for encoding in ("utf-8-sig", "utf-16")],
        (("\ufeff" + CSV).encode("utf-16-be"), ""),
        (CSV.strip(), ""),
        (savetxt(X, header="a b c", footer="the end"), ""),
        ('"1,5",-2,"0,25"\n4,"0,005",6\n', "decimal commas"),
        (",,,\n,1.5,-2,0.25\n,4,5e-3,6\n", "1 empty or comment line(s)"),
        ("\n1.5,-2,0.25\n\n,,\n \n4,5e-3,6\n\n,,\n", "4 empty or comment line(s)"),
        ("BMI,PKD,x2\n" + CSV, 'above line 2, from "BMI,PKD,x2"'),
        ('Readings; May 2024,,\n\n"a, b",c,d\n' + CSV, "above line 4"),
        ("Run 7\n" + CSV.replace(",", " "), "above line 2"),
        (("sep=;\nGröße;b;c\n" + decimal_commas(";")).encode("cp1252"), "above line 3"),
        (",0,1,2\n0,1.5,-2,0.25\n1,4,5e-3,6\n", "names of the rows"),
        ('"","V1","V2","V3"\n"a",1.5,-2,0.25\n"b",4,5e-3,6\n', "names of the rows"),
    ],
)
def test_a_table_is_read_however_it_is_written(tmp_path, text, note):
    y, notes = read_as(tmp_path, text, f64, ANY)
    assert y is not None, notes
    assert y.tolist() == X
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("rows", "columns", "declared", "shape"),
    [
        (1, 1, [], ()),
        (1, 6, [None], (6,)),
        (6, 1, [None], (6,)),
        (6, 1, ANY, (6, 1)),
        (6, 1, [None, 6], (1, 6)),
        (1, 6, [1, 2, 3], (1, 2, 3)),
        (4, 3, [2, 2, 3], (2, 2, 3)),
        (2, 6, [None, 2, 3], (2, 2, 3)),
        (4, 3, [None, None, 3], (1, 4, 3)),
        (4, 3, [None, 1, None, None], (1, 1, 4, 3)),
        (4, 3, None, (4, 3)),
        (3, 2, [2, 3], None),
        (1, 6, [None, 3], None),
        (2, 3, [None], None),
        (2, 3, [0, 3], None),
    ],
)
def test_rows_become_the_shape_of_the_input(tmp_path, rows, columns, declared, shape):
    x = f32(np.arange(rows * columns) + 0.5)
    y, said = read_as(tmp_path, savetxt(x.reshape(rows, columns)), f32, declared)
    if shape is None:
        assert f"it has {rows} row(s) of {columns} number(s), which do not make" in said
    else:
        assert_array_equal(y, x.reshape(shape), strict=True)


@pytest.mark.parametrize(
    ("text", "dtype", "shape", "expected"),
    [
        ("9007199254740993,-1,2.0,1e3", i64, [4], [2**53 + 1, -1, 2, 1000]),
        (savetxt([101, 2023]), np.int32, [2], [101, 2023]),
        ("18446744073709551615 0", np.uint64, [2], [2**64 - 1, 0]),
        ("True,FALSE\n1,0", bool, ANY, [[True, False], [True, False]]),
        ("nan,-inf\n+.5,1.", f32, ANY, [[np.nan, -np.inf], [0.5, 1]]),
        ("101,102", i64, [None], [101, 102]),
        ("1,5\n2,5\n3,5", f32, [None], [1.5, 2.5, 3.5]),
        ("1,5\n2,5\n3,5", f32, [None, 2], [[1, 5], [2, 5], [3, 5]]),
        ("a,b\n1,5\n2,5", f32, ANY, [[1, 5], [2, 5]]),
        ("a\n1,5\n2\n3,5", f32, ANY, [[1.5], [2], [3.5]]),
        ("0,1,2\n7,8,9", f32, [1, 3], [[7, 8, 9]]),
        ("0,1,2\n7,8,9", f32, [2, 3], [[0, 1, 2], [7, 8, 9]]),
        ("1,250;0,500", f32, [2], [1.25, 0.5]),
        ("1.250,2.500", f32, [2], [1.25, 2.5]),
    ],
)
def test_the_input_or_the_rest_of_the_file_settles_a_value(tmp_path, text, dtype, shape, expected):
    assert_array_equal(read_as(tmp_path, text, dtype, shape)[0], np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("text", "dtype", "words"),
    [
        ("1,5\n2,5", f32, "its shape is [2,2], or [2,1] if the comma in line 2 is a decimal comma"),
        ("0,1,2\n7,8,9", f32, "its shape is [2,3], or [1,3] if line 1 is a header"),
        ("7;8\n1,250;9", f32, 'line 2: "1,250" is ambiguous'),
        ("1.250;9", f32, 'line 1: "1.250" is ambiguous'),
        ("1,5;2\n3;4.5", f32, 'a comma in "1,5" (line 1) and a point in "4.5" (line 2)'),
        ("1.234,5;2", f32, "none between thousands"),
        ("1 234,5;2", f32, "line 1"),
        ("1,2,3\n4,5", i64, "line 2: it has 2 value(s), but line 1 has 3"),
        ("1,,3\n4,5,6", f32, "line 1: column 2 is empty"),
        ("1\t2\t3\n4\t\t6", f32, "line 2: column 2 is empty"),
        ("a,b,c\n1,2,\n4,5,", i64, "line 2: column 3 is empty"),
        (",1,2\n3,4,", f32, "line 2: column 1 has a value"),
        ("x,2,3\n4,5,6", f32, 'line 1: "x" is not a number'),
        ("NA,NA,NA\n4,5,6", f32, 'line 1: "NA" is not a number'),
        ("#N/A\n4", f32, 'line 1: "#N/A" is not a number'),
        ("12%\n4", f32, 'line 1: "12%" is not a plain number'),
        ("\u22121\n4", f32, "line 1"),
        ("[[1, 2],\n [3, 4]]", f32, "line 1"),
        ("1,2,3\nTotal,2,3", f32, 'line 2: "Total" is not a number'),
        ("a,b\n", f32, "no row of numbers"),
        (
            "Title\n%%MatrixMarket matrix coordinate real general\n1 1 0",
            f32,
            "line 2: %%MatrixMarket",
        ),
        ("1\n2.5", i64, 'line 2: "2.5" is not an integer'),
        ("9007199254740993.0", i64, "is not an integer"),
        ("1 300", np.int8, "300 at position 1 does not fit in i8"),
        ("1e39", f32, "does not fit in f32"),
        ("1e999", f64, "that f64 can hold"),
        (CSV.encode("utf-16-le"), f32, "no byte-order mark"),
    ],
)
def test_a_table_that_is_bad_or_ambiguous_is_refused_with_the_cause(tmp_path, text, dtype, words):
    y, error = read_as(tmp_path, text, dtype, ANY)
    assert y is None and words in error


@pytest.mark.parametrize(
    "text",
    [
        *[
            f"{title}\n{rows}"
            for title in ("3D points", "2024-05-01", "1st run, raw")
            for rows in (CSV, "1 2\n3 4", "1\n2", "1;2;3", "x,y,z\n" + CSV)
        ],
        "2024\n" + CSV,
        *[f"{mark}1.5\n2\n3" for mark in ("<", ">", "~", "±", "<=", "≥", "≈", "+/-", "< ", "~ ", "<-", "$ ")],
    ],
)
@pytest.mark.parametrize("shape", [ANY, [2]])
def test_a_first_line_that_may_be_a_title_or_a_bad_row_gets_the_blame(tmp_path, text, shape):
    y, error = read_as(tmp_path, text, f32, shape)
    assert y is None and "line 1: " in error and "put # before it" in error
    assert read_as(tmp_path, "#" + text, f32, ANY)[0] is not None


@pytest.mark.parametrize("text", ["P1 P2\n1 2\n3 4", "P2\n1,2\n3,4", "#P2\n1 2\n3 4", "P9\n1 2\n3 4"])
def test_a_table_is_not_taken_for_a_picture_in_plain_text(tmp_path, text):
    assert read_as(tmp_path, text, f32, [2, 2])[0].tolist() == [[1, 2], [3, 4]]


def test_a_shape_settles_what_is_ambiguous(tmp_path):
    assert read_as(tmp_path, "1,5\n2,5", f32, ANY, "--shape", "2x1")[0].tolist() == [[1.5], [2.5]]
    assert read_as(tmp_path, "1,5\n2,5", f32, ANY, "--shape", "2x2")[0].tolist() == [[1, 5], [2, 5]]


@pytest.fixture
def labels(tmp_path):
    """The names that a file gives to three classes, or the error."""

    def run(text):
        (tmp_path / "labels").write_bytes(text.encode() if isinstance(text, str) else text)
        model = save_identity(tmp_path / "model.onnx", f32, [1, 3])
        said = report("run", model, "-i", "0", "--labels", tmp_path / "labels")
        return said.get("error") or [best["label"] for best in said["outputs"][0]["top"][0]]

    return run


NAMES = "cat\nsea lion\nthé\n"
NUMBERED = "0,cat\n1,sea lion\n2,thé\n"


@pytest.mark.parametrize(
    "text",
    [
        *[NAMES.replace("\n", end) for end in ("\n", "\r\n", "\r", "\r\r\n", "\n\n", " \n", ";;\n")],
        *[NAMES.encode(encoding) for encoding in ("utf-8-sig", "utf-16")],
        *[NAMES.replace("\n", separator) for separator in (",", ", ", ";", "\t")],
        *[NUMBERED.replace(",", separator) for separator in (",", ";", "\t", " ", ": ")],
        *[heading + NAMES for heading in ("\n", "Label\n", "# Pets\n", "Pets\n\n", "Pets\nclass_name\n")],
        'cat "sea lion" thé',
        '"cat"\n"sea lion"\n,,\n"thé"\n',
        "Pets of 2024\n\nid;animal\n" + NUMBERED.replace(",", ";"),
        "3,thé\n1,cat\n2,sea lion\n",
        "animal,id\nsea lion,1\ncat,0\nthé,2\n",
        'index,mid,display_name\n0,/m/1,cat\n1,/m/2,"sea lion"\n2,/m/3,thé\n',
        "name,colour\ncat,red\nsea lion,blue\nthé,green\n",
    ],
)
def test_labels_are_read_however_they_are_written(labels, text):
    assert labels(text) == ["cat", "sea lion", "thé"]


@pytest.mark.parametrize(
    "names",
    [
        ["tench, Tinca tinca", "goldfish, Carassius auratus", "hen"],
        ["1 star", "2 stars", "3 stars"],
        ["class 0", "class 1", "class 2"],
        ["0,5", "1,5", "2,5"],
        ["2", "0", "1"],
        [",", '"', "#"],
        ["a", "", "c"],
        ["name", "address", "date"],
    ],
)
def test_labels_that_look_like_a_table_stay_whole(labels, names):
    assert labels("\n".join(names)) == names


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("background\n" + NAMES, "has 4 labels, one to a line, but no output has that many classes: [1,3]"),
        (NUMBERED + "3,dog\n", "has 4 labels"),
        ("a,b,c,d", "no output has that many"),
        (NAMES.encode("cp1252"), 'line 3: "th\\xe9" is not UTF-8'),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        ("\n\n", "it has no labels"),
    ],
)
def test_labels_that_might_be_wrong_are_refused(labels, text, words):
    assert words in labels(text)


@pytest.mark.parametrize("count", [1, 2, 4, 5])
def test_only_one_label_too_many_may_be_a_title(labels, count):
    error = labels("\n".join("abcde"[:count]))
    assert f"has {count} label" in error and ("is a title" in error) == (count == 4)
