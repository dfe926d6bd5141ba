"""The command on sparse inputs and outputs, and its Matrix Market files against SciPy's."""

import io

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from commands import command, report
from sparse_cases import every_layout, model_of, product_model

import plait
from plait import SparseLayout

f32, f64 = np.float32, np.float64
CSR = SparseLayout()
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def echo(tmp_path):
    """Runs a model whose output is its input on a text. Returns the result as an array, or the error."""

    def run(text, *arguments, layout=CSR, dtype=f64, shape=(None, None)):
        graph = plait.GraphBuilder()
        graph.output(
            "y", graph.sparse_input("a", dtype, shape, layout) if layout else graph.input("a", dtype, shape)
        )
        graph.build().write(tmp_path / "echo.plait")
        (tmp_path / "a.mtx").write_bytes(text.encode() if isinstance(text, str) else text)
        said = report("run", tmp_path / "echo.plait", "-i", tmp_path / "a.mtx", "-o", tmp_path, *arguments)
        if "error" in said:
            assert said["exit_code"] == 6
            return said["error"]
        return scipy.io.mmread(tmp_path / "y.mtx").toarray() if layout else np.load(tmp_path / "y.npy")

    return run


def text_of(matrix, **options):
    file = io.BytesIO()
    scipy.io.mmwrite(file, matrix, **options)
    return file.getvalue()


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("field", ["real", "integer", "pattern"])
@pytest.mark.parametrize("layout", [CSR, None])
def test_it_reads_what_scipy_writes(echo, symmetry, field, layout):
    random = np.random.default_rng(0)
    a = random.normal(size=(7, 7)) * 100 * (random.random((7, 7)) < 0.3)
    a = a if field == "real" else a.astype(np.int64)
    a = {"general": a[:5], "symmetric": a + a.T, "skew-symmetric": a - a.T}[symmetry]
    for source in [scipy.sparse.coo_array(a), *([a] if field != "pattern" else [])]:
        text = text_of(source, field=field, symmetry=symmetry)
        expected = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(text))).toarray()
        np.testing.assert_array_equal(echo(text, layout=layout), expected)


@every_layout
def test_a_file_fills_any_layout(echo, layout):
    text = BANNER + "6 4 4\n6 4 0.1\n1 2 1\n6 1 -3\n1 2 1.5\n"
    expected = np.zeros((6, 4), f32)
    expected[5, 3], expected[0, 1], expected[5, 0] = 0.1, 2.5, -3
    np.testing.assert_array_equal(f32(echo(text, layout=layout, dtype=f32)), expected)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_it_reads_what_people_write(echo, end):
    lines = [
        "\ufeff",
        "%%matrixMARKET Matrix\tCOORDINATE Real Symmetric ",
        "% é",
        "",
        "  2  2  2",
        "%",
        "1\t2 +1.5D+1",
        "",
        "2 2 .5",
    ]
    assert echo(end.join(lines)).tolist() == [[0, 15], [15, 0.5]]
    assert echo(end.join(lines).encode("utf-16-le")).tolist() == [[0, 15], [15, 0.5]]
    assert echo(BANNER + "2 3 0" + end * 3).tolist() == [[0] * 3] * 2


def test_integers_keep_all_their_bits_and_a_vector_is_a_row_or_a_column(echo):
    large = np.array([[2**62 + 1], [-7]])
    np.testing.assert_array_equal(echo(text_of(large), dtype=np.int64), large)
    for vector in (large, large.T):
        assert echo(text_of(vector), layout=None, dtype=np.int64, shape=[None]).tolist() == [2**62 + 1, -7]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            BANNER.replace("real", "complex") + "1 1 1\n1 1 1 0",
            'line 1: the field "complex" is not supported',
        ),
        (BANNER.replace("matrix c", "vector c"), 'line 1: the object "vector"'),
        (BANNER.replace(" general", ""), "line 1: it must have %%MatrixMarket, matrix, a format"),
        (BANNER.replace("coordinate real", "array pattern"), "an array cannot be a pattern"),
        (BANNER + "% nothing\n", "the file ends before its sizes"),
        (BANNER + "2 2\n", "line 2: it must have the numbers of rows, columns and entries"),
        (BANNER + "2 -2 0\n", 'line 2: "-2" is not a size'),
        (BANNER + f"{2**40} {2**40} 0\n", "line 2: a size does not fit in 64 bits"),
        (BANNER + f"2 2 {2**60}\n1 1 1\n", f"ends after 1 of its {2**60} entries"),
        (BANNER + "2 2 1\n1 1 1\n\n2 2 1\n", "line 5: there are more than the 1 entries"),
        (BANNER + "2 2 1\r\n%\r\n0 1 1\r\n", 'line 4: the row must be from 1 to 2, but is "0"'),
        (BANNER + "2 2 1\n1 3 1\n", 'line 3: the column must be from 1 to 2, but is "3"'),
        (BANNER + "2 2 1\n1 1\n", "line 3: it must have a row, a column and a value"),
        (BANNER + "2 2 1\n1 1 1,5\n", 'line 3: "1,5" is not a number'),
        (BANNER.replace("real", "integer") + "2 2 1\n1 1 1.5\n", 'line 3: "1.5" is not an integer'),
        (
            BANNER.replace("real", "integer") + "2 2 2\n" + f"1 2 {2**62}\n" * 2,
            "row 1, column 2 does not fit",
        ),
        (BANNER.replace("general", "symmetric") + "2 3 0\n", "cannot be symmetric"),
        (
            BANNER.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n",
            "line 4: a symmetric matrix lists one side",
        ),
        (BANNER.replace("general", "skew-symmetric") + "2 2 1\n1 1 1\n", "line 3: the diagonal"),
        ("2 2 1\n1 1 1\n", "whose first line starts with %%MatrixMarket"),
        (BANNER.encode("utf-16-le"), "no byte-order mark"),
        (b"\x1f\x8b\x08", "compressed with gzip"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(echo, text, words):
    assert words in echo(text)


def test_a_file_must_fit_its_input(echo):
    text = BANNER + "1 4 3\n1 1 1\n1 2 1e300\n1 3 2.5\n"
    assert "must be csr f64[2,?] with i32 indices, but has 1 rows" in echo(text, shape=(2, None))
    assert "its shape is [1,4,3], but --shape says [1,5]" in echo(text, "--shape", "1x5")
    assert "row 0 does not fit the 2:4 pattern" in echo(text, layout=SparseLayout("2:4"))
    assert "1e+300 at position 1 does not fit in f32" in echo(text, dtype=f32)


@pytest.mark.parametrize("layout", [None, CSR, SparseLayout("csc"), SparseLayout("2:4")])
def test_a_few_bytes_do_not_ask_for_much_memory(echo, layout):
    assert "give it with --shape" in echo(BANNER + f"{2**31 - 4} {2**31 - 4} 1\n1 1 1\n", layout=layout)


def test_a_matrix_of_almost_all_zeros_is_read_if_its_size_is_asked_for(echo):
    text = BANNER + "2000000 1 1\n7 1 5\n"
    assert "give it with --shape" in echo(text, layout=None)
    assert np.flatnonzero(echo(text, "--shape", "2000000x1", layout=None)).tolist() == [6]
    assert np.flatnonzero(echo(text, shape=(2000000, 1))).tolist() == [6]


def test_a_real_that_may_have_been_rounded_is_no_integer(echo):
    assert "does not fit in i64" in echo(BANNER + f"1 1 1\n1 1 {2**53 + 1}\n", dtype=np.int64)


def test_a_sparse_output_is_summarised(tmp_path):
    product_model(CSR, SparseLayout("coo"), f32).write(tmp_path / "model.plait")
    (tmp_path / "a.mtx").write_text(BANNER + "2 2 2\n1 2 3\n2 1 -2\n")
    np.save(tmp_path / "b.npy", np.diag([1.0, 2]))
    line = ["run", tmp_path / "model.plait", "-i", f"a={tmp_path}/a.mtx", "-i", f"b={tmp_path}/b.npy"]
    assert command(*line).stdout == "y  csr f32[2,2] with 2 entries\n  6  -2\n"
    said = report(*line)
    assert [(port["name"], port["format"], port["shape"], port["entries"]) for port in said["inputs"]] == [
        ("a", "csr", [2, 2], 2),
        ("b", "coo", [2, 2], 2),
    ]
    assert "takes a file, not a number" in command("run", tmp_path / "model.plait", "-i", "a=1").stderr


@every_layout
def test_every_command_makes_up_a_matrix(tmp_path, layout):
    path = tmp_path / "model.plait"
    model_of(layout, f32, lambda graph, a, x: graph.sddmm(a, a @ x, x) @ a.T, x=2).write(path)
    assert report("check", path)["agrees"]
    a, x = report("bench", path, "--runs", "1", "--shape", "a=12x24x144")["inputs"]
    assert (a["shape"], a["entries"], x["shape"]) == ([12, 24], 144, [24, 1])
    said = report("inspect", path, "--shape", "a=12x24", "--svg", tmp_path / "plan.svg")
    assert [port["name"] for port in said["inputs"]] == ["a", "x"]
    assert [(port["shape"], port["entries"]) for port in said["outputs"]] == [([12, 12], None)]
    assert f"{layout.format} f32[?,?]" in command("inspect", path).stdout
    assert "cannot have 300 entries" in command("run", path, "--shape", "a=12x24x300").stderr


def test_sparse_weights_takes_three_words(tmp_path):
    path = tmp_path / "model.plait"
    model_of(CSR, f32, lambda _, a: a).write(path)
    codes = [
        command("inspect", path, "--sparse-weights", word).returncode
        for word in ("auto", "never", "always", "on")
    ]
    assert codes == [0, 0, 0, 2]
    with pytest.raises(plait.Error, match="sparse_weights must be one of auto, never, always, not True"):
        plait.load(path, sparse_weights=True)
