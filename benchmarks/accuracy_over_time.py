"""Plot validation accuracy against wall time: `python -m benchmarks.accuracy_over_time OUT.png NAME=RUN_DIR ...`."""

import argparse
import csv
from pathlib import Path

from matplotlib.figure import Figure

from fewshot.reporting.figures import save_png


def validations(run: Path) -> tuple[list[float], list[float]]:
    """Minutes, and percent."""
    with (run / "metrics.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row.get("val/accuracy")]
    return [float(row["seconds"]) / 60 for row in rows], [100 * float(row["val/accuracy"]) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("runs", nargs="+", metavar="NAME=RUN_DIR")
    parser.add_argument("--title", default="")
    options = parser.parse_args()
    figure = Figure((7, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="Minutes", ylabel="Validation accuracy (%)", title=options.title)
    for name, _, run in (text.rpartition("=") for text in options.runs):
        axes.plot(*validations(Path(run)), "o-", markersize=4, label=name)
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="upper left")
    save_png(figure, options.output)


if __name__ == "__main__":
    main()
