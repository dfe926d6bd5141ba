"""Runs clang-tidy in parallel, and remembers the files that passed.

A file is checked again after a change to it, its headers, its flags, the configuration or clang-tidy.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from precompile import flags_of, precompiled

# Older versions search the system's headers too, which takes three times as long.
CLANG_TIDY = "clang-tidy-22"
CLANG = "clang++-22"
# Clang refuses some of GCC's options, and the compiler's own warnings are the build's business.
DROPPED = {"-Werror", "-fno-gnu-unique", "-fno-ipa-ra", "-Wno-restrict"}


@dataclass(frozen=True)
class Unit:
    """One compilation. A kernel file has one for each instruction set."""

    folder: Path
    file: str
    compiler: str
    flags: list[str]

    @staticmethod
    def parse(entry: dict[str, str]) -> "Unit":
        compiler, *words = (word for word in shlex.split(entry["command"]) if Path(word).name != "ccache")
        flags = [flag for flag in flags_of(words, entry["file"]) if flag not in DROPPED]
        return Unit(Path(entry["directory"]), entry["file"], compiler, flags)

    def path(self) -> Path:
        return (self.folder / self.file).resolve()

    def run(self, command: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)


@functools.cache
def digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def fingerprint(unit: Unit, version: str) -> str:
    rule = unit.run([unit.compiler, *unit.flags, "-M", unit.file]).stdout
    headers = [unit.folder / name for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    configurations = [folder / ".clang-tidy" for folder in unit.path().parents]
    key = hashlib.sha256(repr((version, unit.file, unit.flags)).encode())
    for path in [unit.path(), *headers, *filter(Path.exists, configurations)]:
        key.update(digest(path))
    return key.hexdigest()


def check(unit: Unit, version: str, cache: Path) -> bool:
    stamp = cache / fingerprint(unit, version)
    if stamp.exists():
        return True
    header = precompiled(CLANG, unit.flags, Path(unit.file), unit.folder)
    result = unit.run([CLANG_TIDY, "--quiet", unit.file, "--", *header, *unit.flags])
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder with compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where to remember the files that passed")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    wanted = {file.resolve() for file in arguments.files}
    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    units = [unit for unit in map(Unit.parse, entries) if unit.path() in wanted]
    for file in sorted(wanted - {unit.path() for unit in units}):
        print(f"{file}: not checked, since this build does not compile it")

    arguments.cache.mkdir(parents=True, exist_ok=True)
    # The text ends by naming the processor, which changes nothing.
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True).partition("Host CPU")[0]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(pool.map(lambda unit: check(unit, version, arguments.cache), units))
    print(f"{sum(passed)} of {len(passed)} compilations pass clang-tidy")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
