"""Plot validation accuracy against wall time: `python -m benchmarks.accuracy_over_time OUT.png NAME=RUN_DIR ...`."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from fewshot.reporting.figures import save_png
from fewshot.reporting.runs import read_curves


def validations(run: Path) -> tuple[list[float], list[float]]:
    """Minutes, and percent."""
    curves = read_curves(run)
    seconds, validated = dict(curves["seconds"]), curves["val/accuracy"]
    return [seconds[step] / 60 for step, _ in validated], [100 * accuracy for _, accuracy in validated]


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
    axes.legend(frameon=False, loc="lower right")
    save_png(figure, options.output)


if __name__ == "__main__":
    main()
