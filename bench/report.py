"""The tables and the chart of a comparison with the peers."""

import statistics
from collections.abc import Iterable
from pathlib import Path

from engines import Plait
from footprint import Footprint
from race import Result

Races = dict[str, dict[str, Result]]
"""By model and then by mode."""

MEBIBYTE = 2**20


def table(heading: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:], ""])


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def speedup(result: Result) -> str:
    low, middle, high = result.speedup
    return f"{f'**{middle:.2f}**' if middle < 1 else f'{middle:.2f}'} ({low:.2f} to {high:.2f})"


def modes_of(races: Races) -> list[str]:
    return list(dict.fromkeys(mode for results in races.values() for mode in results))


def mean_speedup(races: Races, mode: str) -> float:
    return statistics.geometric_mean(each[mode].speedup[1] for each in races.values() if mode in each)


def speed_table(races: Races) -> str:
    """The times and the peer are those of the first mode."""
    modes = modes_of(races)
    rows = []
    for model, results in races.items():
        first = next(iter(results.values()))
        times = [duration(first.seconds[Plait.name]), f"{duration(first.seconds[first.peer])}, {first.peer}"]
        rows.append([model, *times, *(speedup(results[mode]) if mode in results else "" for mode in modes)])
    rows.append(["Geometric mean", "", "", *(f"{mean_speedup(races, mode):.2f}" for mode in modes)])
    remarks = dict.fromkeys(
        f"- {model}: {remark}\n"
        for model, results in races.items()
        for result in results.values()
        for remark in result.remarks
    )
    return table(["Model", "plait", "Fastest peer", *modes], rows) + "\n" + "".join(remarks)


def footprint_table(footprints: dict[str, tuple[Footprint, Footprint, Footprint]]) -> str:
    """For each model: plait from its file, plait from a .plait file, and the best figures of any peer."""
    heading = ["Model", "First result", "Load, with the cache", "Resident, MiB", "Added execution, MiB"]
    legend = "Each cell has plait's figure, and the best of any peer. OpenVINO may load from its cache.\n\n"
    return legend + table(
        heading,
        (
            [
                model,
                f"{duration(ours.first_seconds)} / {duration(best.first_seconds)}",
                f"{duration(converted.load_seconds)} / {duration(best.load_seconds)}",
                f"{ours.resident_bytes / MEBIBYTE:.1f} / {best.resident_bytes / MEBIBYTE:.1f}",
                f"{ours.execution_bytes / MEBIBYTE:.1f} / {best.execution_bytes / MEBIBYTE:.1f}",
            ]
            for model, (ours, converted, best) in footprints.items()
        ),
    )


def draw_chart(races: Races, path: Path) -> None:
    from matplotlib.figure import Figure

    modes = modes_of(races)
    models = sorted(races, key=lambda model: next(iter(races[model].values())).speedup[1])
    figure = Figure(figsize=(3 + 3 * len(modes), 1.5 + 0.22 * len(models)), layout="constrained")
    for axes, mode in zip(
        figure.subplots(1, len(modes), sharex=True, sharey=True, squeeze=False)[0], modes, strict=True
    ):
        for row, model in enumerate(models):
            if result := races[model].get(mode):
                low, middle, high = result.speedup
                axes.barh(row, middle - 1, left=1, color="tab:blue" if middle >= 1 else "tab:red")
                axes.hlines(row, low, high, color="black")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(
            title=f"{mode}: {mean_speedup(races, mode):.2f}", yticks=range(len(models)), yticklabels=models
        )
    figure.supxlabel("The fastest peer's time over plait's")
    figure.savefig(path)
