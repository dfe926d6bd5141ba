"""The C and C++ in the docs compiles against the public headers.

A block with `main` is a program, and stands alone. Any other is the body of a function, and may use the names
that COMMON and its section's entry in NAMES declare. One that has includes gets no others of plait's.
"""

import collections
import os
import re
import shlex
import subprocess

import pytest
from blocks import ROOT, Block, blocks_in

FLAGS = {"c": ["-xc", "-std=c99"], "cpp": ["-xc++", "-std=c++20"]}
WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-unused-variable", "-Wno-unused-but-set-variable"]

INCLUDES = {
    "c": "#include <plait/plait.h>\n#include <stdio.h>\n",
    "cpp": """
        #include <fstream>
        #include <iostream>
        #include <plait/cuda/toolchain.hpp>
        #include <plait/graph_builder.hpp>
        #include <plait/profile.hpp>
        #include <plait/sparse.hpp>
        #include "samples/custom_operator/snake.hpp"
    """,
}

COMMON = """
    using Floats = std::vector<float>;
    extern std::unique_ptr<plait::IRuntime> runtime;
    extern plait::NetworkId id;
    extern std::unique_ptr<plait::IWorkingMemHandle> handle;
    extern std::vector<plait::TensorView> inputs;
    extern std::vector<plait::OutputBuffer> outputs;
"""

NAMES = {
    "README.md: plait": "Floats pixels;",
    "docs/cuda.md: Order and waiting": """
        void *device_pointer, *other_pointer;
        size_t bytes, other_bytes;
        struct CUstream_st* stream;
    """,
    "docs/embedding.md: Embedding": "Floats pixels, scores;",
    "docs/embedding.md: Building a graph in code": """
        Floats weights;
        plait::GraphBuilder b;
        plait::Value normalised;
    """,
    "docs/migrating.md: From ONNX Runtime": "std::vector<int64_t> ids;",
    "docs/migrating.md: From LiteRT": "Floats pixels, scores;",
    "docs/serving.md: Budgets": "using namespace std::chrono_literals;",
    "docs/serving.md: Allocations and chains": """
        plait::TensorView pixels, frame;
        plait::NetworkId detector, classifier;
    """,
    "docs/serving.md: Asynchronous runs": """
        plait::TensorView pixels, samples;
        std::unique_ptr<plait::IWorkingMemHandle> stream;
        std::shared_ptr<plait::IAsyncExecutionCallback> callback;
    """,
    "docs/sparse.md: C++": "Floats x, values; std::vector<int32_t> columns, offsets;",
    "docs/toolchain.md: The kernel toolchain": "using CUfunction = CUfunc_st*;",
}

# Code that needs the library's own headers is quoted from a file that the build compiles.
QUOTED = {"docs/onnx.md: Adding an operator": "src/formats/onnx/ops/elementwise.cpp"}

BLOCKS = blocks_in("c", "cpp")
INCLUDE = re.compile(r"^#include.*", re.MULTILINE)


def units_of(blocks):
    """Blocks with the same includes share a translation unit, since the headers take most of the time."""
    groups = collections.defaultdict(list)
    for block in blocks:
        if re.search(r"^int main\(", block.code, re.MULTILINE):
            yield str(block), block.language, f'#line {block.line} "{block.page}"\n{block.code}'
        else:
            includes = "\n".join(INCLUDE.findall(block.code)) or INCLUDES[block.language]
            groups[block.language, includes].append(block)
    for (language, includes), group in groups.items():
        functions = "".join(function_of(block, number) for number, block in enumerate(group))
        yield f"{len(group)} from {group[0]} on", language, f"{includes}\n{functions}"


def function_of(block, number):
    names = NAMES.get(block.section, "")
    body = f'#line {block.line} "{block.page}"\n{INCLUDE.sub("", block.code)}'
    if block.language == "c":
        return f"void block{number}(void) {{ {names} {{\n{body}}} }}\n"
    return f"namespace block{number} {{ {COMMON} {names} void Run() {{\n{body}}} }}\n"


def errors_of(language, source):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    command = [*compiler, *FLAGS[language], *WARNINGS, "-fsyntax-only", "-Iinclude", "-iquote.", "-"]
    result = subprocess.run(command, input=source, cwd=ROOT, capture_output=True, text=True)
    return f"exit code {result.returncode}\n{result.stderr}" if result.returncode else ""


UNITS = units_of(block for block in BLOCKS if block.section not in QUOTED)


@pytest.mark.parametrize(("language", "source"), [pytest.param(*unit, id=name) for name, *unit in UNITS])
def test_it_compiles(language, source):
    if errors := errors_of(language, source):
        pytest.fail(f"{errors}\nA name that the page leaves to its reader belongs in NAMES.", pytrace=False)


@pytest.mark.parametrize("block", [block for block in BLOCKS if block.section in QUOTED], ids=str)
def test_it_is_quoted_exactly(block):
    assert block.code in (ROOT / QUOTED[block.section]).read_text()


def test_no_context_is_left_over():
    assert {*NAMES, *QUOTED} <= {block.section for block in BLOCKS}


def test_errors_and_warnings_fail_at_their_lines():
    blocks = [
        Block("wrong.md", "", 10, "cpp", "#include <plait/error.hpp>\nplait::ToStrings({});\n"),
        Block("wrong.md", "", 20, "c", "#include <stddef.h>\nint i = 0;\nsize_t n = 1;\nn += i < n;\n"),
        Block("wrong.md", "", 30, "c", 'int main(void) {\n  puts("no include");\n}\n'),
    ]
    errors = "".join(errors_of(language, source) for _, language, source in units_of(blocks))
    assert {"11", "23", "31"} <= set(re.findall(r"wrong\.md:(\d+):\d+: error", errors))
