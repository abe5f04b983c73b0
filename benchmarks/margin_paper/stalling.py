"""Lemma C.15: separators, one for each word of a spherical code, on which the ERM update's margin never grows."""

import math

import torch
from matplotlib.figure import Figure
from scipy.special import betainc
from torch import Tensor
from torch.nn.functional import normalize

from fewshot.margin import adversarial_erm, margin

EPSILON, BUDGET = 0.25, 0.5
COSINE = 0.99 * math.tanh(EPSILON) / math.tanh(BUDGET)  # the lemma's cos θ, with ρ = 0.99
POLES = torch.tensor([1.0, -1.0], dtype=torch.float64)


def greedy_code(dim: int, candidates: int) -> Tensor:
    """Random unit vectors, each kept if its cosine with all those kept before is at most `COSINE`."""
    left = torch.randn(candidates, dim, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    left, code = normalize(left, dim=-1), []
    while len(left):
        code.append(left[0].clone())
        left = left[left @ left[0] <= COSINE]
    return torch.stack(code)


def stall(code: Tensor) -> tuple[Tensor, int]:
    """Run the ERM update with the lemma's separators. Its margins, and how many fits separate all that they saw."""
    points = torch.zeros(2, code.shape[-1] + 1, dtype=torch.float64)
    points[:, -1] = POLES
    words, admissible = iter(code), []

    def separator(seen: Tensor, signs: Tensor) -> Tensor:
        w = torch.cat([math.cosh(EPSILON) * next(words), code.new_tensor([-math.sinh(EPSILON)])])[None, None]
        admissible.append(bool(margin(seen, signs, w) > 0))
        return w

    result = adversarial_erm(points, POLES[None], budget=BUDGET, rounds=len(code) - 1, separator=separator)
    return result.margin, sum(admissible)


def stalling_erm(quick: bool) -> tuple[list[dict], Figure]:
    """The length of the stall beside theorem A.4's bound, which is asymptotic, and the covering bound behind it."""
    sine, rows = math.sqrt(1 - COSINE**2), []
    for dim in (2, 4) if quick else (2, 4, 8, 12, 16, 20):
        margins, admissible = stall(greedy_code(dim, 500 if quick else 100_000))
        rows.append(
            {
                "Dimension": dim,
                "Rounds": len(margins),
                "Admissible": admissible,
                "Largest margin": f"{margins.max():.3f}",
                "Theorem A.4": round(math.sqrt(2 * math.pi * dim) * COSINE / sine ** (dim - 1), 1),
                "Covering bound": round(float(2 / betainc((dim - 1) / 2, 0.5, sine**2)), 1),
            }
        )
    figure = Figure((5, 3.2), layout="constrained")
    axis = figure.subplots()
    for name in ("Rounds", "Theorem A.4", "Covering bound"):
        axis.plot([row["Dimension"] for row in rows], [row[name] for row in rows], "o-", label=name)
    axis.set(yscale="log", xlabel="dimension", ylabel=f"rounds at margin {EPSILON}")
    axis.legend()
    return rows, figure
