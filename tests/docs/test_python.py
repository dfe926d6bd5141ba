"""The Python in the docs runs. A block has `plait`, `np`, and what its section's context gives it."""

import ast
import asyncio
import contextlib
import inspect
import typing

import numpy as np
import pytest
from blocks import Block, blocks_in
from python_contexts import CONTEXTS, negation

import plait

# These have only their syntax and their calls of plait checked.
NOT_RUN = {"docs/python.md: Tensors on a GPU": "needs PyTorch and a GPU"}

BLOCKS = blocks_in("python")


def compiled(block, flags=0):
    on_its_lines = "\n" * (block.line - 1) + block.code
    return compile(on_its_lines, block.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | flags)


def no_context():
    yield {}


def run(block):
    context = CONTEXTS.get(block.section, no_context)()
    names = {"__name__": "__main__", "np": np, "plait": plait, **next(context)}
    if coroutine := eval(compiled(block), names):
        asyncio.run(coroutine)
    with contextlib.suppress(StopIteration):
        context.send(names)


def resolve(node, objects):
    """What `a.b.c` stands for, or None if `a` is not among the objects."""
    if isinstance(node, ast.Attribute) and (owner := resolve(node.value, objects)) is not None:
        return getattr(owner, node.attr)
    return objects.get(node.id) if isinstance(node, ast.Name) else None


def check_call(function, call):
    signature = inspect.signature(function, eval_str=True)
    given = signature.bind(*call.args, **{keyword.arg: None for keyword in call.keywords}).arguments
    for name, parameter in signature.parameters.items():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            [options] = typing.get_args(parameter.annotation)
            if unknown := set(given.get(name, ())) - set(options.__annotations__):
                raise TypeError(f"{ast.unparse(call.func)} does not take {unknown}")


def check_without_running(block):
    network = negation("x", "y")
    runtime = plait.default_runtime()
    objects = {"plait": plait, "runtime": runtime, "network": network, "handle": network.create_handle()}
    for node in ast.walk(compiled(block, ast.PyCF_ONLY_AST)):
        resolve(node, objects)
        if isinstance(node, ast.Call) and (function := resolve(node.func, objects)):
            check_call(function, node)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("block", [block for block in BLOCKS if block.section not in NOT_RUN], ids=str)
def test_it_runs(block, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    run(block)
    assert not caplog.text, "a callback raised"


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.section in NOT_RUN], ids=str)
def test_its_names_and_keywords_exist(block):
    check_without_running(block)


def test_no_context_is_left_over():
    assert {*CONTEXTS, *NOT_RUN} <= {block.section for block in BLOCKS}


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("plait.load(", SyntaxError),
        ("plait.Priority.URGENT", AttributeError),
        ("plait.load('model.onnx', thread=2)", TypeError),
        ("plait.Runtime(budget={})", TypeError),
        ("await plait.convert()", TypeError),
    ],
)
@pytest.mark.parametrize("check", [run, check_without_running])
def test_wrong_code_fails(check, code, error):
    with pytest.raises(error):
        check(Block("wrong.md", "", 1, "python", code))
