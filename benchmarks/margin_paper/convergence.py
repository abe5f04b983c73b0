"""Figure 8, the two perceptron rules, and theorem C.10."""

import math
from statistics import fmean

import torch
from matplotlib.figure import Figure

from benchmarks.margin_paper.sets import separable_sets
from fewshot.margin import LargeMarginClassifier, adversarial_descent, perceptron, theorem_step_size

BUDGETS = (0, 0.25, 0.5, 0.75)


def budgets(quick: bool) -> tuple[list[dict], Figure]:
    """Loss, robust loss and margin over adversarial gradient descent, as means over sets that have margin 1."""
    count, steps = (2, 20) if quick else (20, 1000)
    points, signs, _ = separable_sets(count, 200, 8, margin=1.0)
    figure, rows = Figure((10, 7), layout="constrained"), []
    # The logistic loss's slopes are 4R times smaller than the others'.
    for axes, (loss, step_size) in zip(
        figure.subplots(3, 3, sharex=True), {"hinge": 0.02, "square": 0.02, "logistic": 0.5}.items(), strict=True
    ):
        for budget in BUDGETS:
            settings = {"loss": loss, "budget": budget, "steps": steps, "step_size": step_size, "bound": 10.0}
            _, *history = adversarial_descent(points, signs, **settings)
            printed = adversarial_descent(points, signs, project=False, **settings).margin[-1].mean()
            flipping = adversarial_descent(points, signs, project=False, flipping_only=True, **settings).margin[-1]
            row = {"Loss function": loss, "Budget": budget}
            for axis, name, values in zip(axes, ("Loss", "Robust loss", "Margin"), history, strict=True):
                axis.plot(range(1, steps + 2), values.mean((1, 2)), label=f"budget {budget}")
                axis.set(title=f"{name}, {loss}", xscale="log")
                row[name] = f"{values[-1].mean():.3f}"
            estimator = LargeMarginClassifier(loss=loss, budget=budget, steps=steps // 10)
            fitted = fmean(estimator.fit(x, y[0]).margins_[0] for x, y in zip(points, signs, strict=True))
            others = {"Unprojected": printed, "Unprojected, flipping only": flipping.mean(), "Estimator": fitted}
            rows.append(row | {name: f"{value:.3f}" for name, value in others.items()})
    figure.supxlabel("step")
    figure.axes[0].legend()
    return rows, figure


def perceptron_rules(quick: bool) -> tuple[list[dict], Figure]:
    """How many separable sets each rule separates, and the updates that takes against the mistake bound."""
    count, limit = (5, 100) if quick else (200, 5000)
    figure, rows = Figure((5, 3.2), layout="constrained"), []
    axis = figure.subplots()
    for colour, (dim, margin) in enumerate(((2, 0.1), (2, 0.5), (16, 0.1), (16, 0.5))):
        points, signs, truth = separable_sets(count, 100, dim, margin)
        bound = (points.norm(dim=-1).amax(-1, keepdim=True) * truth.norm(dim=-1) / math.sinh(margin)) ** 2
        printed, corrected = (perceptron(points, signs, max_updates=limit, rule=r) for r in ("printed", "corrected"))
        rows.append(
            {
                "Dimension": dim,
                "Margin": margin,
                "Printed rule converges": f"{printed.converged.sum()} of {count}",
                "Corrected rule converges": f"{corrected.converged.sum()} of {count}",
                "Its median updates": int(corrected.updates.median()),
                "Its largest share of the bound": f"{(corrected.updates / bound).max():.3f}",
            }
        )
        updates = torch.arange(1, limit + 1)
        for result, style, label in ((corrected, "-", f"d = {dim}, margin {margin}"), (printed, ":", None)):
            share = (result.converged & (result.updates <= updates)).double().mean(0)
            axis.plot(updates, share, f"C{colour}{style}", label=label)
    axis.set(
        xscale="log", xlabel="updates", ylabel="share of sets separated", title="Corrected (solid), printed (dots)"
    )
    axis.legend()
    return rows, figure


def slow_descent(quick: bool) -> tuple[list[dict], Figure]:
    """Theorem C.10: the two poles, one on each sheet, on which logistic descent has margin at most `ln(t + 2)`."""
    steps = 100 if quick else 10_000
    points = torch.tensor([[0.0, 0.0, 1.0], [0.0, 0.0, -1.0]], dtype=torch.float64)
    signs, times = torch.tensor([[1.0, -1.0]]), torch.arange(steps + 1.0, dtype=torch.float64)
    settings = {"loss": "logistic", "steps": steps, "bound": 1.0, "project": False}
    small = theorem_step_size(points, margin=0.1, budget=0.5)
    curves = {"Bound ln(t + 2)": (times + 2).log(), "The proof's recursion": _proof_margins(steps)}
    for name, budget, size in (("Plain", 0, 1.0), ("Budget 0.5", 0.5, 1.0), ("Budget 0.5, C.13's step", 0.5, small)):
        curves[name] = adversarial_descent(points, signs, budget=budget, step_size=size, **settings).margin[:, 0]
    figure = Figure((5, 3.2), layout="constrained")
    axis = figure.subplots()
    for name, margins in curves.items():
        axis.plot(times[1:], margins[1:], label=name)
    axis.set(xscale="log", xlabel="step", ylabel="margin")
    axis.legend()
    shown = [10**power for power in range(1, round(math.log10(steps)) + 1)]
    return [{"Step": t} | {name: f"{margins[t]:.2f}" for name, margins in curves.items()} for t in shown], figure


def _proof_margins(steps: int) -> torch.Tensor:
    """The proof steps the time coordinate `a` and resets the other to `sqrt(a² + 1)`, where algorithm 2 rescales."""
    heights = [0.0]
    for _ in range(steps):
        root = math.hypot(1, heights[-1] / 2)
        heights.append(heights[-1] + 1 / (2 * root * (1 + heights[-1] / 2 + root)))
    return torch.tensor(heights, dtype=torch.float64).asinh()
