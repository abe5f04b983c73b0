"""Platt scaling of one-vs-rest distances, fitted jointly so that the softmax is calibrated."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor


def calibrate(distances: Tensor, membership: Tensor, shared: bool) -> tuple[Tensor, Tensor]:
    """Positive slopes and intercepts, `(m,)` each, for the logits `slope · distance + intercept` of `(m, n)` distances.

    With `shared` there is one slope and no intercept, which moves no decision boundary.
    """
    m, n = distances.shape
    unit = distances.square().mean().sqrt().clamp_min(1e-9)
    scores = distances / unit
    # Platt's targets: a class of c points is trusted to (c + 1)/(c + 2), which keeps separable data finite.
    doubt = 1 / (membership.sum(1, keepdim=True) * membership).sum(0).add(2).to(scores.dtype)
    targets = torch.where(membership, 1 - doubt, doubt / (m - 1))
    wanted_slope, wanted_intercept = (targets * scores).sum(1), targets.sum(1)

    def unpack(values: np.ndarray) -> tuple[Tensor, Tensor]:
        flat = torch.tensor(values)
        return (flat.repeat(m), flat.new_zeros(m)) if shared else (flat[:m], flat[m:])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, intercepts = unpack(values)
        logits = torch.addcmul(intercepts[:, None], slopes[:, None], scores)
        top = logits.amax(0)
        odds = logits.sub_(top).exp_()
        total = odds.sum(0)
        loss = (top + total.log()).sum() - slopes @ wanted_slope - intercepts @ wanted_intercept
        probabilities = odds.div_(total)
        by_slope = (probabilities * scores).sum(1) - wanted_slope
        gradient = by_slope.sum()[None] if shared else torch.cat([by_slope, probabilities.sum(1) - wanted_intercept])
        return loss.item() / n, gradient.numpy() / n

    count, free = (1, 0) if shared else (m, m)
    bounds = [(1e-3, None)] * count + [(None, None)] * free
    start = np.r_[np.ones(count), np.zeros(free)]
    options = {"maxiter": 100, "ftol": 1e-7, "maxcor": 30}
    slopes, intercepts = unpack(minimize(objective, start, jac=True, bounds=bounds, options=options).x)
    return slopes / unit, intercepts
