"""Where the benchmarks keep what is too large for the repository."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("PLAIT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait"


def models_folder() -> Path:
    return cache_folder() / "models"


if __name__ == "__main__":
    print(cache_folder())
