"""Prints Spark's medians beside ours as a Markdown table, and plots both against size."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

SIZES = (1000, 10000)
# Our benchmark, and the case and step of Spark's harness that do the same work.
STEPS = {
    "plan/skew": ("cycle/{}/skew", "update"),
    "grant/skew": ("cycle/{}/skew", "grant"),
    "grant/none": ("cycle/{}/none", "grant"),
    "churn/skew": ("churn/{}/skew", "round"),
    "churn/none": ("churn/{}/none", "round"),
    "heartbeat/idle": ("churn/{}/skew", "idleHeartbeat"),
    "heartbeat/pending": ("cycle/{}/skew", "pendingHeartbeat"),
    "master/spread": ("standalone/{}/spread", "schedule"),
    "master/pack": ("standalone/{}/pack", "schedule"),
}

Seconds = dict[str, list[float]]


def read_spark(path: Path) -> Seconds:
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    medians = {
        (row[0], row[1]): float(row[2].removeprefix("median_ms=")) / 1e3
        for row in rows
        if len(row) > 2 and row[2].startswith("median_ms=")
    }
    return {
        name: [medians[case.format(size), step] for size in SIZES]
        for name, (case, step) in STEPS.items()
    }


def read_criterion(folder: Path) -> Seconds:
    medians = {}
    for path in folder.glob("**/new/benchmark.json"):
        estimates = json.loads(path.with_name("estimates.json").read_text())
        name = json.loads(path.read_text())["full_id"]
        medians[name] = estimates["median"]["point_estimate"] / 1e9
    return {name: [medians[f"{name}/{size}"] for size in SIZES] for name in STEPS}


def duration(seconds: float) -> str:
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    scale, unit = next((pair for pair in units if seconds >= pair[0]), (1e-9, "ns"))
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def print_table(spark: Seconds, ours: Seconds) -> None:
    columns = [f"Spark, {size:,} | Ours | Times faster" for size in SIZES]
    print(f"| Benchmark | {' | '.join(columns)} |")
    print("|---|" + "--:|" * 3 * len(SIZES))
    for name in STEPS:
        cells = [
            f"{duration(slow)} | {duration(fast)} | {float(f'{slow / fast:.3g}'):,.10g}"
            for slow, fast in zip(spark[name], ours[name], strict=True)
        ]
        print(f"| `{name}` | {' | '.join(cells)} |")


def draw(spark: Seconds, ours: Seconds, path: Path) -> None:
    figure = Figure(figsize=(8, 7), layout="constrained")
    grid = figure.subplots(3, 3, sharex=True, sharey=True, squeeze=False)
    for axes, name in zip(grid.flat, STEPS, strict=True):
        axes.loglog(SIZES, spark[name], "s--", color="tab:orange", label="Spark 4.1")
        axes.loglog(SIZES, ours[name], "o-", color="tab:blue", label="wharfinger")
        axes.set_title(name, fontsize=10)
        axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
        times = (1e-6, 1e-3, 1.0)
        axes.set_yticks(times, [duration(time) for time in times])
        axes.minorticks_off()
        axes.margins(x=0.15)
        axes.grid(alpha=0.3)
    grid[1][2].legend(loc="upper left", fontsize=9)
    figure.supxlabel("Hosts and containers (workers, for the master)", fontsize=10)
    figure.supylabel("Median time", fontsize=10)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spark", type=Path, help="the output of Spark's harness")
    parser.add_argument("criterion", type=Path, help="criterion's results folder")
    parser.add_argument("plot", type=Path, help="the picture to write")
    arguments = parser.parse_args()
    spark, ours = read_spark(arguments.spark), read_criterion(arguments.criterion)
    print_table(spark, ours)
    draw(spark, ours, arguments.plot)


if __name__ == "__main__":
    main()
