#!/usr/bin/env python3
"""Runs a compiler with the standard library precompiled, which is half of the work for most files.

    precompile.py COMPILER ARGUMENT...

ccache calls this as its prefix, on a miss. Meson's own precompiled headers do not serve: Clang's name the
folder that they were made in, so ccache would hand them to a clone in which they are of no use.

It hides a missing #include, which users would meet. So what they build gets it only with PLAIT_COLD_CACHE=1,
and a file that has changed since is compiled as they would. The tests and the sanitizers always get it.
"""

import fcntl
import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

STANDARD = """algorithm array atomic bit chrono cmath condition_variable cstring deque filesystem functional
    future list map memory mutex numeric optional ranges set span stop_token string string_view thread
    unordered_map variant vector""".split()  # noqa: SIM905

# These say where files go, and differ among compilations that can share a header.
DROPPED = {"-c", "-MD"}
DROPPED_WITH_VALUE = {"-o", "-MF", "-MQ"}


def flags_of(arguments: list[str], source: str) -> list[str]:
    """Those that bear on what the source means."""
    words, flags = iter(arguments), []
    for word in words:
        if word in DROPPED_WITH_VALUE:
            next(words)
        elif word not in DROPPED and word != source:
            flags.append(word)
    return flags


def is_other_library(flag: str) -> bool:
    """Whether it names a folder of headers, and the precompiled ones are not among them."""
    folder = Path(flag.removeprefix("-isystem"))
    return flag.startswith("-isystem") and not any((folder / name).is_dir() for name in ("fmt", "catch2"))


def is_current(result: Path, rule: Path) -> bool:
    """Whether it is newer than all that it was made from. Packages bring their own dates, hence ctime."""
    try:
        words = re.findall(r"(?:\\ |[^\s\\])+", rule.read_text())[1:]
        changed = max(Path(word.replace("\\ ", " ")).stat().st_ctime for word in words)
        return changed <= result.stat().st_mtime
    except FileNotFoundError:
        return False


def precompiled(compiler: str, flags: list[str], source: Path, build: Path) -> list[str]:
    """The flags that bring in a header for this source, which is made in `build` when first asked for."""
    # Kernels, which have no exceptions, include next to nothing, and those of CUDA bring their own <cmath>.
    if source.suffix != ".cpp" or "-fno-exceptions" in flags:
        return []
    has_fmt = "-DFMT_HEADER_ONLY" in flags
    has_tests = "TEST_CASE" in (build / source).read_text()
    if not has_fmt and not has_tests:
        return []  # Too few of these share their flags to pay for a header.
    text = "".join(f"#include <{name}>\n" for name in STANDARD)
    if has_fmt:
        text += "#include <fmt/format.h>\n"
    if has_tests:
        text += "#if __has_include(<catch2/catch.hpp>)\n#include <catch2/catch.hpp>\n#endif\n"
    flags = [flag for flag in flags if not flag.startswith(("-I", "-DPLAIT_")) and not is_other_library(flag)]
    key = hashlib.sha256(repr((compiler, flags, text)).encode()).hexdigest()[:16]
    header = build.resolve() / "precompiled" / f"{key}.hpp"
    header.parent.mkdir(exist_ok=True)
    result = header.with_suffix(".hpp.pch" if "clang" in compiler else ".hpp.gch")
    rule = header.with_suffix(".d")
    with header.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_current(result, rule):
            header.write_text(text)
            extra = [
                "-MD",
                "-MF",
                str(rule),
                *(["-fpch-instantiate-templates"] if "clang" in compiler else []),
            ]
            partial = header.with_suffix(".partial")
            subprocess.run([compiler, *flags, *extra, "-x", "c++-header", header, "-o", partial], check=True)
            partial.rename(result)
    # ccache must learn what the header includes, which GCC tells only on request.
    return [*([] if "clang" in compiler else ["-fpch-deps"]), "-include", str(header)]


def main() -> None:
    compiler, *arguments = sys.argv[1:]
    source = next((word for word in arguments if word.endswith(".cpp")), "")
    flags = flags_of(arguments, source)
    is_for_users = not source.startswith("../tests/") and not any("-fsanitize=" in flag for flag in flags)
    is_wanted = not is_for_users or os.environ.get("PLAIT_COLD_CACHE") == "1"
    extra = precompiled(compiler, flags, Path(source), Path.cwd()) if is_wanted else []
    status = subprocess.run([compiler, *extra, *arguments], check=False).returncode
    if status == 0 and extra and "-MF" in arguments:
        # ccache keeps this list, for builds that never make the header.
        rule = Path(arguments[arguments.index("-MF") + 1])
        rule.write_text(rule.read_text().replace(extra[-1].replace(" ", "\\ "), ""))
    sys.exit(status)


if __name__ == "__main__":
    main()
