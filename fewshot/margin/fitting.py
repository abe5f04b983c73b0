"""What makes the algorithms work on real embeddings: a good start, and steps that suit the points' scale.

All of it runs on centred points, can be differentiated, and never waits for the device.
"""

from collections.abc import Callable, Iterable
from functools import reduce

import torch
from torch import Tensor

from fewshot.margin.adversarial import robust_score
from fewshot.margin.centring import Centred
from fewshot.margin.hyperplanes import flip_time, hyperplane, length, normal_and_offset, products
from fewshot.margin.losses import loss_slope

BLOCK = 2048
# Makes the logistic loss that of the margin itself (C.7). An R that bounds all scores leaves it nearly linear, and its
# minimum misclassifies separable points.
LOGISTIC_BOUND = 0.5


def in_span(points: Centred, fit: Callable[[Centred], Tensor]) -> Tensor:
    """The hyperplanes that `fit` finds, computed in the `n` dimensions that `n` points span if those are fewer."""
    n, d = points.klein.shape[-2:]
    if n >= d:
        return fit(points)
    gram = points.klein @ points.klein.mT
    # Centred or equal points are dependent; the jitter gives each a sliver of a dimension to itself.
    jitter = (gram.diagonal(0, -2, -1).sum(-1)[..., None, None] + 1e-12) * torch.finfo(gram.dtype).eps ** 0.75
    factor = torch.linalg.cholesky_ex(gram + jitter * torch.eye(n, dtype=gram.dtype, device=gram.device)).L
    w = fit(points._replace(klein=factor))
    weights = torch.linalg.solve_triangular(factor, w[..., :-1], upper=False, left=False)
    return torch.cat([weights @ points.klein, w[..., -1:]], -1)


def balanced_weights(signs: Tensor) -> Tensor:
    """Weights of the points that give each side of each hyperplane a half."""
    positive, negative = (
        signs.abs() * side / side.sum(-1, keepdim=True).clamp_min(1) for side in (signs > 0, signs < 0)
    )
    return (positive + negative) / 2


def ridge_start(points: Centred, signs: Tensor, ridge: float) -> Tensor:
    """Hyperplanes halfway between the means of their two sides, with the normals of a ridge fit in the Klein model.

    `ridge` is relative to the points' variance.
    """
    klein, weights = points.klein, balanced_weights(signs)
    normal = (weights * signs) @ klein / points.spread
    scaled = (klein - klein.mean(-2, keepdim=True)) / points.spread
    identity = torch.eye(klein.shape[-1], dtype=klein.dtype, device=klein.device)
    factor = torch.linalg.cholesky_ex(scaled.mT @ scaled / ridge + identity).L
    half = torch.linalg.solve_triangular(factor.mT, normal, upper=True, left=False)
    normal = torch.linalg.solve_triangular(factor, half, upper=False, left=False)
    return torch.cat([normal, (normal * (weights @ klein)).sum(-1, keepdim=True)], -1)


def mean_score(points: Centred, signs: Tensor, hyperplanes: Tensor) -> Tensor:
    """The balanced mean of `y<w,x>` over the rays, `(..., m, 1)`: half the gap between the two sides' means."""
    return (balanced_weights(signs) * signs * products(hyperplanes, points.rays)).sum(-1, keepdim=True)


def refine(
    points: Centred,
    signs: Tensor,
    weights: Tensor,
    start: Tensor,
    loss: str,
    alpha: Tensor | float,
    rates: Iterable[float],
    target: Tensor | None = None,
) -> Tensor:
    """Adversarial gradient descent over each hyperplane's unit normal and offset, so that every iterate is valid.

    Without `target` the loss is the paper's, and each step has length `rate`, as slopes vary with `exp(rho)`.
    With it, a point's loss is that of `z / (target · time)`: the farther out, the wider the margin asked of it.
    """
    normal, offset = normal_and_offset(start)
    spread, rays = points.spread, points.rays
    if target is None:
        rays, norms, gains = rays * points.log_time.exp(), torch.ones_like(points.sizes), signs
    else:
        norms, gains = points.sizes / target**2, signs / target
    # Blocks of points that fit a CPU's cache.
    blocks = list(zip(*(part.split(BLOCK, -1) for part in (rays.mT, gains, norms, weights * signs)), strict=True))

    def block_pull(flipped: Tensor, x: Tensor, gains: Tensor, norms: Tensor, pulls: Tensor) -> Tensor:
        robust, stretch = robust_score(gains * (flipped @ x), alpha, norms)
        return (loss_slope(loss, robust, LOGISTIC_BOUND) * pulls * stretch) @ x.mT

    for rate in rates:
        flipped = flip_time(hyperplane(normal, offset))
        pull = reduce(torch.add, (block_pull(flipped, *block) for block in blocks))
        along = (pull[..., :-1] * normal).sum(-1, keepdim=True)
        # Minus the gradient, in the frame of the hyperplane's point nearest the origin.
        turn = (pull[..., :-1] - along * normal) / spread
        shift = offset.sinh() * along - offset.cosh() * pull[..., -1:]
        step = rate / length(torch.cat([turn, shift], -1)) if target is None else rate * target / spread
        normal = normal + step * turn / offset.cosh()
        normal, offset = normal / length(normal), (offset + step * spread * shift).clamp(-12, 12)
    return hyperplane(normal, offset)
