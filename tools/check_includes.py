"""Checks that includes point one way, as docs/architecture.md draws it. Takes the files to check."""

import re
import sys
from pathlib import Path

BASE = ("src/core/", "src/os/")
GRAPH = (*BASE, "src/graph/")
IMPORTER = (*GRAPH, "src/formats/compose/", "src/formats/file_pieces.hpp", "src/formats/import.hpp")
ENGINE = (*GRAPH, "src/sparse/", "src/formats/", "src/passes/", "src/plan/")

# What a folder may include beside itself and the public headers. The longest match counts.
MAY_INCLUDE: dict[str, tuple[str, ...]] = {
    "include/": (),
    # These two are one layer. The rest of `os` reports errors, and so needs `core`.
    "src/core/": ("src/os/float_mode.hpp", "src/os/host.hpp", "src/os/pages.hpp"),
    "src/os/": ("src/core/",),
    "src/graph/": BASE,
    "src/sparse/": GRAPH,
    "src/formats/": GRAPH,
    "src/formats/compose/": GRAPH,
    "src/formats/native/": IMPORTER,
    "src/formats/onnx/": IMPORTER,
    "src/formats/tflite/": IMPORTER,
    "src/passes/": GRAPH,
    "src/plan/": GRAPH,
    "src/runtime/": (*ENGINE, "backends/cpu/backend.hpp", "backends/ref/backend.hpp"),
    "src/bindings/c/": (*BASE, "src/runtime/"),
    "src/bindings/python/": (*BASE, "src/runtime/"),
    "backends/cpu/": GRAPH,
    "backends/cuda/": GRAPH,
    "backends/ref/": GRAPH,
    "samples/": (),
}
MAY_CALL_THE_SYSTEM = ("src/os/", "samples/")
RUNTIME_HEADERS = ("plait/runtime.hpp", "plait/profile.hpp", "plait/threadpool.hpp")
# `sparse` has conveniences for applications, and uses the runtime as they do.
MAY_USE_THE_RUNTIME = ("include/", "src/runtime/", "src/bindings/", "src/sparse/", "samples/")
SYSTEM_HEADER = re.compile(r"(sys|linux)/|(unistd|fcntl|dirent|dlfcn|link|malloc|pthread|sched|spawn)\.h")
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.*)[>"]')


def resolve(source: Path, name: str) -> str | None:
    """None for a header that the build generates, or that is not ours."""
    for folder in (source.parent, Path("src"), Path()):
        if (folder / name).is_file():
            return (folder / name).resolve().relative_to(Path.cwd()).as_posix()
    return None


def faults_of(source: Path) -> list[str]:
    path = source.as_posix()
    folder = max((folder for folder in MAY_INCLUDE if path.startswith(folder)), key=len, default=None)
    if folder is None:
        return [f"{path}: its folder has no place in {Path(__file__).name}"]
    faults = []
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        name = match[2]
        header = resolve(source, name)
        if header is not None and not header.startswith((folder, *MAY_INCLUDE[folder])):
            faults.append(f"{path}:{number}: {folder} may not include {header}")
        elif name in RUNTIME_HEADERS and not path.startswith(MAY_USE_THE_RUNTIME):
            faults.append(f"{path}:{number}: {folder} may not include {name}")
        elif SYSTEM_HEADER.match(name) and not path.startswith(MAY_CALL_THE_SYSTEM):
            faults.append(f"{path}:{number}: calls to the operating system belong in src/os/")
    return faults


def main() -> None:
    faults = [fault for name in sys.argv[1:] for fault in faults_of(Path(name))]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
