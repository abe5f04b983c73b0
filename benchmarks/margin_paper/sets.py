"""Seeded separable sets on the unit hyperboloid."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def separable_sets(count: int, n: int, dim: int, margin: float, seed: int = 0) -> tuple[Tensor, Tensor, Tensor]:
    """Points `(count, n, dim+1)`, signs `(count, 1, n)`, and hyperplanes `(count, 1, dim+1)` with exactly `margin`.

    Points lie up to 1.5 beyond the margin, over feet up to 1.5 along a hyperplane that is up to 1 from the origin.
    """
    generator = torch.Generator().manual_seed(seed)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, generator=generator, dtype=torch.float64)

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *shape, generator=generator, dtype=torch.float64)

    signs = (1 - 2 * (torch.arange(n) % 2)).double().expand(count, 1, n)
    across = signs.mT * (margin + 1.5 * uniform(n, 1) * (torch.arange(n) > 1)[:, None])
    along, offset = 1.5 * uniform(n, 1), uniform(1, 1)
    sideways = across.cosh() * along.sinh() * normalize(normal(n, dim - 1), dim=-1)
    first, time = across.sinh(), across.cosh() * along.cosh()
    first, time = offset.cosh() * first + offset.sinh() * time, offset.sinh() * first + offset.cosh() * time
    rotation = torch.linalg.qr(normal(dim, dim)).Q
    points = torch.cat([torch.cat([first, sideways], -1) @ rotation, time], -1)
    return points, signs, torch.cat([offset.cosh() * rotation[:, :1], offset.sinh()], -1)
