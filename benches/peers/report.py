"""Prints the peers' times beside ours as a Markdown table, and plots the ratios."""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

# Our benchmark, and the case and step of the peer's harness that do the same work.
PAIRS = {
    "application/bind/10000": ("spark/bind/10000", "bind"),
    "application/turnover/10000": ("spark/turnover/10000", "turnover"),
    "sharing/allocate/5000": ("yarn-fair", "allocate"),
    "sharing/reclaim/5000": ("yarn-capacity", "reclaim"),
    "plan/replicas/10000": ("cycle/10000/skew", "update"),
    "plan/skew/10000": ("cycle/10000/skew", "update"),
    "grant/skew/10000": ("cycle/10000/skew", "grant"),
    "grant/none/10000": ("cycle/10000/none", "grant"),
    "churn/skew/10000": ("churn/10000/skew", "round"),
    "churn/none/10000": ("churn/10000/none", "round"),
    "heartbeat/idle/10000": ("churn/10000/skew", "idleHeartbeat"),
    "heartbeat/pending/10000": ("cycle/10000/skew", "pendingHeartbeat"),
    "master/spread/10000": ("standalone/10000/spread", "schedule"),
    "master/pack/10000": ("standalone/10000/pack", "schedule"),
}


@dataclass
class Row:
    """One benchmark's median in each round, in seconds."""

    name: str
    peer: list[float]
    ours: list[float]

    def ratios(self) -> list[float]:
        return sorted(slow / fast for slow, fast in zip(self.peer, self.ours, strict=True))


def read_peers(folder: Path) -> dict[tuple[str, str], float]:
    seconds = {}
    for line in (folder / "spark.tsv").read_text().splitlines():
        row = line.split("\t")
        if len(row) > 2 and row[2].startswith("median_ms="):
            seconds[row[0], row[1]] = float(row[2].removeprefix("median_ms=")) / 1e3
    for path in folder.glob("yarn.jsonl"):
        for result in map(json.loads, path.read_text().splitlines()):
            seconds[result["peer"], result["workload"]] = result["cpu_ms"] / 1e3
    return seconds


def read_ours(folder: Path) -> dict[str, float]:
    seconds = {}
    for path in folder.glob("criterion/**/new/benchmark.json"):
        estimates = json.loads(path.with_name("estimates.json").read_text())
        name = json.loads(path.read_text())["full_id"]
        seconds[name] = estimates["median"]["point_estimate"] / 1e9
    return seconds


def read_rows(rounds: list[Path]) -> list[Row]:
    peers, ours = list(map(read_peers, rounds)), list(map(read_ours, rounds))
    return [
        Row(name.rsplit("/", 1)[0], [it[case] for it in peers], [it[name] for it in ours])
        for name, case in PAIRS.items()
        if name in ours[0] and case in peers[0]
    ]


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.10g}"


def duration(seconds: float) -> str:
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    scale, unit = next((pair for pair in units if seconds >= pair[0]), (1e-9, "ns"))
    return f"{rounded(seconds / scale)} {unit}"


def print_table(rows: list[Row]) -> None:
    print("| Benchmark | Peer | Ours | Times faster | Range |\n|---|--:|--:|--:|--:|")
    for row in rows:
        times = f"{duration(median(row.peer))} | {duration(median(row.ours))}"
        ratios = row.ratios()
        span = f"{rounded(ratios[0])} to {rounded(ratios[-1])}"
        print(f"| `{row.name}` | {times} | {rounded(median(ratios))} | {span} |")


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(7, 1 + len(rows) / 3), layout="constrained")
    axes = figure.subplots()
    for row in reversed(rows):
        axes.semilogx(row.ratios(), [row.name] * len(row.ours), "o-", color="tab:blue")
    axes.axvline(1, color="gray")
    axes.set_xlabel("Times faster than the peer, in each round")
    axes.grid(alpha=0.3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", type=Path, help="the picture to write")
    parser.add_argument("rounds", type=Path, nargs="+", help="the results folder of each round")
    arguments = parser.parse_args()
    rows = read_rows(arguments.rounds)
    print_table(rows)
    draw(rows, arguments.plot)


if __name__ == "__main__":
    main()
