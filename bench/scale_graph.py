"""Graphs that NumPy computes as they are built, and their ONNX and TFLite files."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers  # type: ignore[import-untyped, import-not-found, unused-ignore]
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
SCALE = np.float32(1 / 64)  # of every quantised tensor, whose zero point is 0

# ONNX's name for each operator, what it computes, and TFLite's name.
OPERATORS: dict[str, tuple[Callable[..., Any], str]] = {
    "Abs": (np.abs, "ABS"),
    "Add": (np.add, "ADD"),
    "Cast": (lambda x, to: x.astype(helper.tensor_dtype_to_np_dtype(to)), "CAST"),
    "Concat": (lambda *parts, axis: np.concatenate(parts, axis), "CONCATENATION"),
    "Conv": (lambda x, weights: np.einsum("nchw,oc->nohw", x, weights[:, :, 0, 0]), ""),
    "DequantizeLinear": (lambda x, *_: x * SCALE, "DEQUANTIZE"),
    "Gather": (lambda x, index: x[index], "GATHER"),
    "Less": (np.less, "LESS"),
    "MatMul": (np.matmul, "BATCH_MATMUL"),
    "Mul": (np.multiply, "MUL"),
    "Neg": (np.negative, "NEG"),
    "QuantizeLinear": (lambda x, *_: np.rint(x / SCALE).clip(-128, 127).astype(np.int8), "QUANTIZE"),
    "Relu": (lambda x: np.maximum(x, 0), "RELU"),
    "Reshape": (lambda x, shape: x.reshape(shape), "RESHAPE"),
    "Shape": (lambda x: np.array(x.shape), "SHAPE"),
    "Split": (lambda x, num_outputs: np.split(x, num_outputs), ""),
    "Sum": (lambda *terms: sum(terms), "ADD_N"),
    "Tanh": (np.tanh, "TANH"),
    "Transpose": (np.transpose, "TRANSPOSE"),
}


@dataclass(slots=True, eq=False)
class Value:
    name: str
    array: Array


@dataclass(slots=True)
class Node:
    op: str
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    attributes: dict[str, Any]


@dataclass
class Graph:
    numbers: Iterator[int] = field(default_factory=itertools.count)
    nodes: list[Node] = field(default_factory=list)
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    constants: list[Value] = field(default_factory=list)
    is_dynamic: bool = False  # The first size of each input is left open.

    def value(self, array: object) -> Value:
        return Value(f"v{next(self.numbers)}", np.asarray(array))

    def input(self, array: object) -> Value:
        self.inputs.append(self.value(array))
        return self.inputs[-1]

    def constant(self, array: object) -> Value:
        self.constants.append(self.value(array))
        return self.constants[-1]

    def node(self, op: str, *inputs: Value, **attributes: object) -> list[Value]:
        results = OPERATORS[op][0](*(each.array for each in inputs), **attributes)
        outputs = [self.value(each) for each in (results if isinstance(results, list) else [results])]
        self.nodes.append(Node(op, inputs, outputs, attributes))
        return outputs

    def op(self, op: str, *inputs: Value, **attributes: object) -> Value:
        return self.node(op, *inputs, **attributes)[0]

    def _nested(self, body: "Body", values: Sequence[Value]) -> "Graph":
        graph = Graph(self.numbers)
        graph.outputs = body(graph, [graph.input(each.array) for each in values])
        return graph

    def choose(self, condition: Value, values: list[Value], then: "Body", otherwise: "Body") -> list[Value]:
        first, second = self._nested(then, values), self._nested(otherwise, values)
        results = [self.value(each.array) for each in (first if condition.array.item() else second).outputs]
        branches = {"then_branch": first, "else_branch": second}
        self.nodes.append(Node("If", [condition, *values], results, branches))
        return results

    def twice(self, carried: Sequence[Value], body: "Body") -> list[Value]:
        first = self._nested(body, carried)
        results = [self.value(each.array) for each in self._nested(body, first.outputs).outputs]
        self.nodes.append(Node("Loop", [self.constant(2), *carried], results, {"body": first}))
        return results


Body = Callable[[Graph, list[Value]], list[Value]]


def _declare(value: Value, is_dynamic: bool) -> Any:
    shape = ["n", *value.array.shape[1:]] if is_dynamic else value.array.shape
    return helper.make_tensor_value_info(
        value.name, helper.np_dtype_to_tensor_dtype(value.array.dtype), shape
    )


def _fill_onnx(proto: Any, graph: Graph) -> None:
    """All but the inputs."""
    proto.name = "graph"
    proto.initializer.extend(numpy_helper.from_array(each.array, each.name) for each in graph.constants)
    for node in graph.nodes:
        inputs = [each.name for each in node.inputs]
        made = proto.node.add(op_type=node.op, output=[each.name for each in node.outputs])
        for name, value in node.attributes.items():
            if not isinstance(value, Graph):
                made.attribute.append(helper.make_attribute(name, value))
                continue
            nested = made.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g
            if node.op == "If":
                for outer, inner in zip(inputs[1:], value.inputs, strict=True):
                    nested.node.add(op_type="Identity", input=[outer], output=[inner.name])
            else:
                goes_on = graph.value(True)
                nested.input.extend(
                    _declare(each, False) for each in [graph.value(0), goes_on, *value.inputs]
                )
                nested.output.add(name=goes_on.name)
            _fill_onnx(nested, value)
        made.input.extend({"If": inputs[:1], "Loop": [inputs[0], "", *inputs[1:]]}.get(node.op, inputs))
    for output in graph.outputs:
        proto.output.add(name=output.name)


def as_onnx(graph: Graph) -> bytes:
    model = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 18)])
    model.graph.input.extend(_declare(each, graph.is_dynamic) for each in graph.inputs)
    _fill_onnx(model.graph, graph)
    return bytes(model.SerializeToString())


class _TfliteWriter:
    """It calls the schema's functions, since its object interface takes several times as long."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.codes: dict[str, int] = {}
        self.shapes: dict[tuple[int, ...], int] = {}
        self.buffers = [self.table("Buffer")]
        self.subgraphs = [0]
        scales, points = self.vector([SCALE], np.float32), self.vector([0], np.int64)
        self.quantization = self.table("QuantizationParameters", Scale=scales, ZeroPoint=points)

    def table(self, kind: str, **fields: object) -> int:
        getattr(schema, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            if value is not None:
                getattr(schema, f"{kind}Add{name}")(self.builder, value)
        return int(self.builder.EndObject())

    def vector(self, items: object, dtype: type = np.int32) -> int:
        return int(self.builder.CreateNumpyVector(np.asarray(items, dtype)))

    def tables(self, offsets: list[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def shape(self, sizes: tuple[int, ...]) -> int:
        if sizes not in self.shapes:
            self.shapes[sizes] = self.vector(sizes)
        return self.shapes[sizes]

    def tensor(self, value: Value, is_port: bool, is_constant: bool, is_dynamic: bool) -> int:
        array = value.array.astype(np.int32) if value.array.dtype == np.int64 else value.array
        if is_constant:
            self.buffers.append(self.table("Buffer", Data=self.builder.CreateByteVector(array.tobytes())))
        return self.table(
            "Tensor",
            Name=self.builder.CreateString(value.name) if is_port else None,
            Shape=self.shape(array.shape),
            ShapeSignature=self.shape((-1, *array.shape[1:])) if is_dynamic else None,
            Type=getattr(schema.TensorType, str(array.dtype).upper()),
            Buffer=len(self.buffers) - 1 if is_constant else None,
            Quantization=self.quantization if array.dtype == np.int8 else None,
        )

    def operator(self, node: Node, index: dict[Value, int]) -> int:
        name = node.op.upper() if node.op in ("If", "While") else OPERATORS[node.op][1]
        options: dict[str, object] = {}
        if bodies := {
            key: self.add(body) for key, body in node.attributes.items() if isinstance(body, Graph)
        }:
            fields = {key.split("_")[0].title() + "SubgraphIndex": body for key, body in bodies.items()}
            kind = node.op + "Options"
            options["BuiltinOptionsType"] = getattr(schema.BuiltinOptions, kind)
            options["BuiltinOptions"] = self.table(kind, **fields)
        return self.table(
            "Operator",
            OpcodeIndex=self.codes.setdefault(name, len(self.codes)),
            Inputs=self.vector([index[each] for each in node.inputs]),
            Outputs=self.vector([index[each] for each in node.outputs]),
            **options,
        )

    def add(self, graph: Graph) -> int:
        self.subgraphs.append(self.subgraph(graph))
        return len(self.subgraphs) - 1

    def subgraph(self, source: Graph) -> int:
        graph = Graph(source.numbers, [], source.inputs, source.outputs, list(source.constants))
        graph.nodes = [_in_tflites_terms(graph, node) for node in source.nodes]
        values = [*graph.inputs, *graph.constants, *(each for node in graph.nodes for each in node.outputs)]
        index = {value: place for place, value in enumerate(values)}
        ports, constants = {*graph.inputs, *graph.outputs}, set(graph.constants)
        dynamic = set(graph.inputs if source.is_dynamic else ())
        return self.table(
            "SubGraph",
            Tensors=self.tables([self.tensor(v, v in ports, v in constants, v in dynamic) for v in values]),
            Operators=self.tables([self.operator(node, index) for node in graph.nodes]),
            Inputs=self.vector([index[each] for each in graph.inputs]),
            Outputs=self.vector([index[each] for each in graph.outputs]),
        )

    def finish(self, graph: Graph) -> bytes:
        self.subgraphs[0] = self.subgraph(graph)
        numbers = [getattr(schema.BuiltinOperator, name) for name in self.codes]
        codes = [
            self.table("OperatorCode", BuiltinCode=n, DeprecatedBuiltinCode=min(n, 127)) for n in numbers
        ]
        parts = {"OperatorCodes": codes, "Subgraphs": self.subgraphs, "Buffers": self.buffers}
        model = self.table("Model", Version=3, **{name: self.tables(part) for name, part in parts.items()})
        self.builder.Finish(model, b"TFL3")
        return bytes(self.builder.Output())


def _in_tflites_terms(graph: Graph, node: Node) -> Node:
    if node.op == "Transpose":
        return Node(node.op, [*node.inputs, graph.constant([1, 0])], node.outputs, {})
    if node.op in ("QuantizeLinear", "DequantizeLinear"):
        return Node(node.op, node.inputs[:1], node.outputs, {})
    if node.op != "Loop":
        return node
    # A While carries its own count of the rounds that are left.
    inner: Graph = node.attributes["body"]
    body = Graph(graph.numbers, list(inner.nodes), constants=list(inner.constants))
    body.outputs = [body.op("Add", body.input(2), body.constant(-1)), *inner.outputs]
    body.inputs += inner.inputs
    condition = Graph(graph.numbers)
    left, *_ = [condition.input(each.array) for each in node.inputs]
    condition.outputs = [condition.op("Less", condition.constant(0), left)]
    return Node("While", node.inputs, [graph.value(0), *node.outputs], {"cond": condition, "body": body})


def as_tflite(graph: Graph) -> bytes:
    return _TfliteWriter().finish(graph)
