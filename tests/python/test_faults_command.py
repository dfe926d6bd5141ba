"""The command on a full disk, when it is killed, and on models that ask for too much."""

import json
import os
import pathlib
import resource
import signal
import stat

import numpy as np
import onnx
import pytest
from commands import command, report, save_identity
from oracles import parse

import plait

DIGITS = pathlib.Path(__file__).parents[2] / "samples/digits/digits.onnx"
# Each is a command line, and the file that it writes in the working folder.
WRITERS = [
    (["convert", DIGITS, "-o", "new.plait"], "new.plait"),
    (["convert", DIGITS, "-o", "new.plait", "--weights", "int8"], "new.plait"),
    (["run", DIGITS, "-o", "."], "probabilities.npy"),
    (["run", "../sparse.plait", "-o", "."], "y.mtx"),
    (["run", DIGITS, "--trace", "trace.json"], "trace.json"),
    (["bench", DIGITS, "--runs", "1", "--trace", "trace.json"], "trace.json"),
    (["inspect", DIGITS, "--svg", "plan.svg"], "plan.svg"),
]
every_writer = pytest.mark.parametrize(("line", "name"), WRITERS)


@pytest.fixture
def folder(tmp_path):
    graph = plait.GraphBuilder()
    graph.output("y", graph.sparse_input("a", np.float32, (9, 9), plait.SparseLayout()))
    graph.build().write(tmp_path / "sparse.plait")
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def with_room(size, then):
    """A write past `size` bytes fails if the signal is ignored, and otherwise kills at that very byte."""

    def prepare():
        signal.signal(signal.SIGXFSZ, then)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return prepare


@every_writer
@pytest.mark.parametrize("room", [0, 100])
def test_a_full_disk_or_a_kill_leaves_the_old_file_whole(folder, line, name, room):
    (folder / name).write_bytes(b"old" * 100)
    full = command(*line, cwd=folder, preexec_fn=with_room(room, signal.SIG_IGN))
    assert full.returncode == 3 and name in full.stderr and "File too large" in full.stderr
    assert list(folder.iterdir()) == [folder / name]
    assert (
        command(*line, cwd=folder, preexec_fn=with_room(room, signal.SIG_DFL)).returncode == -signal.SIGXFSZ
    )
    assert (folder / name).read_bytes() == b"old" * 100
    assert [path.name for path in folder.iterdir() if not path.name.startswith(".")] == [name]
    assert command(*line, cwd=folder).returncode == 0
    assert not (folder / name).read_bytes().startswith(b"old")


def test_no_output_is_replaced_unless_all_can_be(tmp_path):
    onnx.save(parse("g (float[999] x) => (a, b) { a = ReduceMax(x)  b = Neg(x) }"), tmp_path / "model.onnx")
    line = ["run", tmp_path / "model.onnx", "-o", tmp_path / "out", "-i"]
    assert command(*line, "1").returncode == 0
    assert command(*line, "2", preexec_fn=with_room(1000, signal.SIG_IGN)).returncode == 3
    assert {path.name: np.load(path)[0] for path in (tmp_path / "out").iterdir()} == {"a.npy": 1, "b.npy": -1}


@every_writer
@pytest.mark.parametrize("exists", [True, False])
def test_the_target_of_a_link_is_replaced(folder, line, name, exists):
    target = folder.parent / "target"
    (folder.parent / "link").symlink_to("target")
    (folder / name).symlink_to("../link")
    if exists:
        target.write_bytes(b"old")
        target.chmod(0o640)
    assert command(*line, cwd=folder).returncode == 0
    assert (folder / name).is_symlink() and (folder.parent / "link").is_symlink()
    assert target.stat().st_size > 100
    assert not exists or stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_pipe_is_written_to_and_a_loop_of_links_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        assert command("run", DIGITS, "--trace", tmp_path / "pipe").returncode == 0
        assert json.loads(pipe.read())["traceEvents"]
    (tmp_path / "loop").symlink_to("loop")
    assert "symbolic links" in report("run", DIGITS, "--trace", tmp_path / "loop")["error"]
    assert command("run", DIGITS, "--trace", tmp_path / ("t" * 255)).returncode == 0


@pytest.mark.parametrize("line", [["run", "--trace"], ["inspect", "--svg"], ["convert", "-o"]])
def test_the_model_is_not_written_over(tmp_path, line):
    model = save_identity(tmp_path / "model.onnx", np.float32, [1])
    content = model.read_bytes()
    (tmp_path / "link").symlink_to(model)
    assert "the model itself" in report(*line, tmp_path / "link", model)["error"]
    assert model.read_bytes() == content


def check_kept(file, words, *line):
    content = file.read_bytes()
    said = report(*line)
    assert said["exit_code"] == 6 and words in said["error"]
    assert file.read_bytes() == content


@pytest.mark.parametrize("line", [["run", "--trace"], ["inspect", "--svg"], ["convert", "-o"]])
@pytest.mark.parametrize("location", ["w.data", "deep/" + "w" * 200])
@pytest.mark.parametrize("padding", [0, 2**20 - 200, 2**21])
def test_external_weights_are_not_written_over(tmp_path, line, location, padding):
    model = parse("g (float[2] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    model.doc_string = "other".ljust(padding)
    (tmp_path / "deep").mkdir()
    path = tmp_path / "model.onnx"
    onnx.save(model, str(path), save_as_external_data=True, location=location, size_threshold=0)
    (tmp_path / "link").symlink_to(location)
    for output in (location, "link"):
        check_kept(tmp_path / location, "the model's weights", *line, tmp_path / output, path)
    (tmp_path / "other").write_text("old")
    assert command(*line, tmp_path / "other", path).returncode == 0


@pytest.mark.parametrize("name", ["", "x="])
def test_inputs_and_labels_are_not_written_over(tmp_path, name):
    model = save_identity(tmp_path / "model.onnx", np.float32, [1, 2])
    (tmp_path / "a=b").mkdir()
    file = tmp_path / "a=b/y.npy"
    file.write_text("1\n2\n")
    writers = [["run", "--trace", file], ["run", "-o", file.parent]]
    for line in [*writers, ["bench", "--trace", file], ["convert", "--weights", "fp16", "-o", file]]:
        check_kept(file, "--input", *line, model, "-i", f"{name}{file}")
    for line in writers:
        check_kept(file, "--labels", *line, model, "--labels", file)
    check_kept(model.replace(file), "the model itself", "run", file, "-o", file.parent)
    # This 1 is a number, and no file.
    (tmp_path / "1").write_text("old")
    assert command("run", file, "-i", f"{name}1", "--trace", "1", cwd=tmp_path).returncode == 0


def test_convert_refuses_a_descriptor(tmp_path):
    (tmp_path / "file").write_text("old")
    with (tmp_path / "file").open("a") as file:
        (tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        for output in (tmp_path / "link", (tmp_path / "link").readlink()):
            said = report("convert", DIGITS, "-o", output, pass_fds=[file.fileno()])
            assert said["exit_code"] == 3 and "it is a descriptor" in said["error"]
    assert (tmp_path / "file").read_text() == "old"


def lines_that_run(folder):
    convert = ["convert", "-o", folder / "new.plait", "--weights", "fp16"]
    return [["run"], ["run", "--concurrency", "2"], ["check"], ["bench", "--runs", "1"], convert]


NESTED = """g (float[2, 256] x, bool c) => (y, z) <int64[4] w = {1, 2, 3, 4}> {
    z = Gather<axis = 1>(x, w)
    y = If(c) <then_branch = a () => (t) { t = local.Twice(x) }, else_branch = b () => (e) { e = Neg(x) }>
}
<domain: "local", opset_import: ["": 24]> Twice (x) => (y) { y = Add(x, x) }"""


@pytest.mark.parametrize(
    "limit", ["rank=1", "nodes=1", "nesting=0", "tensor_bytes=1K", "reading_bytes=1", "function_bytes=1"]
)
def test_every_command_that_reads_a_model_takes_limits(tmp_path, limit):
    onnx.save(parse(NESTED), tmp_path / "model.onnx")
    others = [["inspect"], ["convert", "-o", tmp_path / "new.plait"], ["precompile", "-o", tmp_path]]
    for line in [*lines_that_run(tmp_path), *others]:
        arch = ["--arch", "90"] if line[0] == "precompile" else []
        said = report(*line, *arch, "--limit", "folding_steps=1G", "--limit", limit, tmp_path / "model.onnx")
        assert said["exit_code"] == 12 and limit.partition("=")[0] in said["error"], line
    assert command("run", tmp_path / "model.onnx", "--limit", "tensor_bytes=2K").returncode == 0


def test_a_limit_on_folding_leaves_the_work_to_the_run(tmp_path):
    graph = "g () => (y) <int64[1] n = {9999}, int64 zero = {0}, int64 one = {1}> {"
    graph += "s = Squeeze(n)  r = Range(zero, s, one)  y = ReduceSum(r) }"
    onnx.save(parse(graph), tmp_path / "model.onnx")
    folded, left = (report("run", tmp_path / "model.onnx", *x) for x in ([], ["--limit", "folding_steps=0"]))
    assert folded["outputs"][0]["first"] == left["outputs"][0]["first"] == [sum(range(9999))]
    assert not folded["notes"] and "folding_steps" in left["notes"][0]


def test_no_input_is_made_up_past_the_limit(tmp_path):
    said = report("run", save_identity(tmp_path / "model.onnx", np.float32, [None] * 6))
    assert said["exit_code"] == 12 and 'input "x"' in said["error"] and "tensor_bytes" in said["error"]


@pytest.mark.parametrize(
    "option",
    [
        *[("--limit", text) for text in ("nodes", "edges=1", "nodes=-1", "nodes=1.5G", "nodes=99999999T")],
        *[("--timeout", text) for text in ("0", "-1", "nan", "soon")],
    ],
)
def test_a_bad_limit_or_timeout_is_a_bad_command_line(option):
    said = report("run", DIGITS, *option)
    assert said["exit_code"] == 2 and option[0] in said["error"]


ENDLESS = """g (float[1] x) => (y) <bool yes = {1}> {
    y = Loop("", yes, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] n) {
        d = Identity(c)  n = Neg(a)
    }>
}"""


def test_a_timeout_ends_an_endless_loop(tmp_path):
    onnx.save(parse(ENDLESS), tmp_path / "model.onnx")
    for line in lines_that_run(tmp_path):
        said = report(*line, tmp_path / "model.onnx", "--timeout", "0.01")
        assert said["exit_code"] == 11 and "(--timeout 0.01)" in said["error"], line
        assert command(*line, DIGITS, "--timeout", "1e300").returncode == 0
