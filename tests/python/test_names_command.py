"""Names from a model stay text in all that the command prints and writes."""

import json
import os
import re
import subprocess
import unicodedata
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from commands import COMMAND
from onnx import helper, numpy_helper

NAMES = [
    b"\"quoted\", 'twice'",
    b"back\\slash\\",
    b"</title></svg><script>alert(1)</script>]]>&amp;",
    b"../../escaped",
    b"/absolute",
    b"..",
    b"-rf",
    b"before\0after",
    b"\x1b[2J\x1b]0;title\x07\x7f\xc2\x9b",
    b"line\nplait: error: forged\r",
    "\u202eleft\u2066\u200f\u061c\u2028\uffff".encode(),
    b"{} {0} %s %n",
    b"bad\xff",
    b"bad\xfe",
    b"\xed\xa0\x80\xc0\xaf\xe2\x80",
    b"long" * 2500,
    b"long" * 2500 + b"er",
    b"a/b",
    b"a:b",
    b"A_B",
    b"a_b_2",
]
SIDE = 16
FLOAT = onnx.TensorProto.FLOAT


class Names:
    """protobuf takes only UTF-8, so each name goes in as a mark of its length, and replaces it later."""

    def __init__(self):
        self.marked = {}

    def __call__(self, name):
        mark = f"~{len(self.marked):x}".ljust(len(name), "~")
        try:
            return name.decode()
        except UnicodeDecodeError:
            return self.marked.setdefault(name, mark)

    def save(self, path, nodes, inputs, outputs, constants=(), metadata=None):
        graph = helper.make_graph(nodes, self(NAMES[8]), inputs, outputs, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        helper.set_model_props(model, metadata or {})
        content = model.SerializeToString()
        for name, mark in self.marked.items():
            content = content.replace(mark.encode(), name)
        path.write_bytes(content)
        return path


@pytest.fixture
def model(tmp_path):
    """Output i, which has name i, is full of i + 1 where the inputs are ones."""
    text = Names()
    nodes, inputs, outputs, constants = [], [], [], []
    for index, name in enumerate(NAMES):
        x, w, product, soft = (text(prefix + name) for prefix in (b"x ", b"w ", b"p ", b"s "))
        inputs.append(helper.make_tensor_value_info(x, FLOAT, [text(name), SIDE]))
        outputs.append(helper.make_tensor_value_info(text(name), FLOAT, [text(name), SIDE]))
        weights = np.full((SIDE, SIDE), index + 1, np.float32)
        weights[0, 0] += 1e-6
        constants.append(numpy_helper.from_array(weights, w))
        nodes += [
            helper.make_node("Softmax", [x], [soft], soft),
            helper.make_node("MatMul", [soft, w], [product], product),
            helper.make_node("Abs", [product], [text(name)], text(name)),
        ]
    labels = b"\n".join(name.replace(b"\n", b"").replace(b"\r", b"") for name in NAMES[:SIDE])
    metadata = {text(name): text(name) for name in NAMES} | {"labels": text(labels)}
    return text.save(tmp_path / "model.onnx", nodes, inputs, outputs, constants, metadata)


def check_harmless(content):
    """Returns it as text."""
    text = content.decode()
    steering = "\u061c\u200e\u200f\u2028\u2029\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
    assert not [c for c in set(text) - {"\n"} if unicodedata.category(c) == "Cc" or c in steering]
    assert not re.search("^plait: error: forged", text, re.MULTILINE)
    return text


def parse_json(text):
    def without_twins(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    return json.loads(text, object_pairs_hook=without_twins)


def both_ways(*line, code=0):
    """The text on both streams, and the report."""
    results = [
        subprocess.run([COMMAND, *line, *form], capture_output=True, check=False) for form in ([], ["--json"])
    ]
    texts = [check_harmless(result.stdout + result.stderr) for result in results]
    assert [result.returncode for result in results] == [code, code], texts[0][-2000:]
    return texts[0], parse_json(results[1].stdout)


def check_names(reported, prefix=b""):
    assert len(set(reported)) == len(NAMES)
    for shown, name in zip(reported, NAMES, strict=True):
        if name.decode(errors="ignore").encode() == name:
            assert shown.encode() == prefix + name
    assert reported[NAMES.index(b"bad\xff")] == prefix.decode() + "bad\\xff"


def test_run_keeps_its_files_apart_and_in_their_folder(tmp_path, model):
    folder = tmp_path / "a/b/out"
    text, said = both_ways("run", model, "-o", folder, "--print-after", "all", "--concurrency", "2")
    assert "\\x1b[2J" in text and "before\\x00after" in text
    check_names([port["name"] for port in said["inputs"]], b"x ")
    check_names([port["name"] for port in said["outputs"]])
    assert {best["label"] for best in said["outputs"][0]["top"][0]} >= {NAMES[0].decode()}
    files = [port["file"] for port in said["outputs"]]
    assert {str(path) for path in tmp_path.rglob("*") if path.is_file()} == {str(model), *files}
    assert len({file.lower() for file in files}) == len(NAMES)
    for index, file in enumerate(files):
        assert re.fullmatch(r"\w[\w.-]{0,110}\.npy", os.path.relpath(file, folder), re.ASCII)
        np.testing.assert_allclose(np.load(file), index + 1, rtol=1e-5)


@pytest.mark.parametrize("line", [["run"], ["bench", "--runs", "1", "--profile"]])
def test_a_trace_is_json(tmp_path, model, line):
    both_ways(*line, model, "--trace", tmp_path / "trace.json")
    events = parse_json(check_harmless((tmp_path / "trace.json").read_bytes()))["traceEvents"]
    nodes = {event["args"]["node"] for event in events if event["name"] == "Softmax"}
    assert len(nodes) == len(NAMES)
    assert {"s " + NAMES[0].decode(), "s back\\slash\\", "s before\\x00after"} <= nodes


def test_inspect_draws_only_its_own_elements(tmp_path, model):
    text, said = both_ways("inspect", model, "--svg", tmp_path / "plan.svg")
    check_names([port["name"] for port in said["outputs"]])
    assert set(said["metadata"]) == {port["name"] for port in said["outputs"]} | {"labels"}
    assert sum(len(line) > 10_000 for line in text.splitlines()) < len(NAMES)
    elements = list(ElementTree.fromstring(check_harmless((tmp_path / "plan.svg").read_bytes())).iter())
    tags = {element.tag.partition("}")[2] for element in elements}
    assert tags == {"svg", "defs", "pattern", "rect", "text", "path", "g", "title"}
    assert any(NAMES[2].decode() in (element.text or "") for element in elements)


def test_convert_and_check_keep_the_names(tmp_path, model):
    _, said = both_ways("convert", model, "-o", tmp_path / "model.plait", "--weights", "int8")
    check_names([port["name"] for port in said["outputs"]])
    check_names([port["name"] for port in both_ways("inspect", tmp_path / "model.plait")[1]["outputs"]])
    assert both_ways("check", model)[1]["agrees"]


@pytest.mark.parametrize("name", [NAMES[index] for index in (7, 8, 9, 10, 11, 12)])
def test_errors_and_notes_are_text_and_whole(tmp_path, name):
    def save(op, dims, *more, element=FLOAT, **attributes):
        text = Names()
        x, y = text(b"x " + name + b" end"), text(name + b" end")
        node = helper.make_node(text(op), [x, *map(text, more)], [y], y, **attributes)
        inputs = [helper.make_tensor_value_info(x, element, dims)]
        outputs = [helper.make_empty_tensor_value_info(y)]
        return text.save(tmp_path / "model.onnx", [node], inputs, outputs, [], {"image.mean": text(name)})

    def check(*line, code):
        assert " end" in both_ways(*line, code=code)[0]

    check("run", save(name + b" end", [2]), code=5)
    check("run", save(b"Add", [2], b"none " + name + b" end"), code=4)
    check("run", save(b"Softmax", [2], axis=5), code=4)
    check("run", save(b"Neg", None), code=6)
    check("run", save(b"Neg", [2]), "-i", "none=1", code=6)
    check("run", save(b"Neg", [2]), "--limit", "tensor_bytes=4", code=12)
    check("run", save(b"Neg", [None]), "--limit", "tensor_bytes=4", code=12)
    check("inspect", save(b"Det", [None, None]), "--shape", "2x3", code=6)
    check("inspect", save(b"NonZero", [2]), "--svg", tmp_path / "plan.svg", code=0)
    ElementTree.fromstring(check_harmless((tmp_path / "plan.svg").read_bytes()))
    check("run", save(b"Erf", [2], element=onnx.TensorProto.DOUBLE), code=0)
    check("run", save(b"Erf", [2], element=onnx.TensorProto.DOUBLE), "--no-fallback", code=5)
    check("check", save(b"Exp", [999]), "--tolerance", "0", code=9)
