"""Draws the attempts in a runner's timeline: python3 docs/timeline.py TRACE.json OUT.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt


def main(trace: str, picture: str) -> None:
    events = json.loads(Path(trace).read_text(encoding="utf-8"))
    tracks = {it["tid"]: it["args"]["name"] for it in events if it["name"] == "thread_name"}
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "timeline"})
    figure, axes = plt.subplots(figsize=(9, 2.2), layout="constrained")
    for bar in (it for it in events if it.get("cat") == "attempts"):
        start, length, track = bar["ts"] / 1e6, bar["dur"] / 1e6, tracks[bar["tid"]]
        colour = "#9ecae1" if bar["args"]["result"] == "succeeded" else "#fc9272"
        drawn = axes.barh(track, length, left=start, color=colour, edgecolor="white")
        axes.bar_label(drawn, [bar["name"].removeprefix("task ")], label_type="center", fontsize=8)
    axes.set_xlabel("seconds; failed attempts are red")
    axes.invert_yaxis()
    figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
