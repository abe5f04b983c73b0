"""A padded 3x3 convolution for CPUs by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

Each 6x6 input tile gives a 4x4 output tile from 36 products a channel pair, where the direct sum takes 144. Pixels are
rows of channels here. Padding, cutting tiles and transforming them along one axis together make a sparse matrix over
those rows, which `embedding_bag` applies in one pass; its transpose serves the gradient. Work goes through the batch in
chunks that stay in cache.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

TILES_PER_THREAD = 128

# Interpolation at 0, 1, -1, 1/2, -2 and infinity, which rounds less than the usual 0, ±1, ±2.
_INPUT = [
    [1, -1.5, -2, 1.5, 1, 0],
    [0, -1, 0.5, 2.5, 1, 0],
    [0, 1, -2.5, 0.5, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 0.5, -1, -0.5, 1, 0],
    [0, 1, -1.5, -2, 1.5, 1],
]
_FILTER = [
    [1, 0, 0],
    [1 / 3, 1 / 3, 1 / 3],
    [-1 / 3, 1 / 3, -1 / 3],
    [-16 / 15, -8 / 15, -4 / 15],
    [1 / 15, -2 / 15, 4 / 15],
    [0, 0, 1],
]
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 0.5, -2, 0], [0, 1, 1, 0.25, 4, 0], [0, 1, -1, 0.125, -8, 1]]


def winograd_conv(images: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(images, weight, padding=1)`, channels last."""
    matrix = torch.tensor(_FILTER, dtype=torch.float64)
    filters = torch.kron(matrix, matrix).to(weight.dtype) @ weight.permute(2, 3, 1, 0).reshape(9, -1)
    pixels = images.permute(0, 2, 3, 1).contiguous()
    return _Convolution.apply(pixels, filters.view(36, weight.shape[1], -1)).permute(0, 3, 1, 2)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pixels: Tensor, filters: Tensor) -> Tensor:
        ctx.save_for_backward(pixels, filters)
        result = pixels.new_empty(*pixels.shape[:3], filters.shape[-1])
        for source, target in _chunks(pixels, result):
            inputs, outputs = _transforms(*source.shape[:3], source.dtype)
            target.copy_(outputs.to_pixels(torch.bmm(inputs.to_tiles(source), filters)))
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        pixels, filters = ctx.saved_tensors
        for_pixels, for_filters = torch.empty_like(pixels), torch.zeros_like(filters)
        transposed = filters.mT.contiguous()
        for source, part, target in _chunks(pixels, gradient.contiguous(), for_pixels):
            inputs, outputs = _transforms(*source.shape[:3], source.dtype)
            tiles = outputs.to_tiles(part)
            for_filters.baddbmm_(inputs.to_tiles(source).mT, tiles)
            target.copy_(inputs.to_pixels(torch.bmm(tiles, transposed)))
        return for_pixels, for_filters


def _chunks(*batches: Tensor) -> "zip[tuple[Tensor, ...]]":
    _, height, width, _ = batches[0].shape
    size = max(1, TILES_PER_THREAD * torch.get_num_threads() // (-(-height // 4) * -(-width // 4)))
    return zip(*(batch.split(size) for batch in batches), strict=True)


class _Transform:
    """A linear map from `(n, height, width, channels)` pixels to `(36, tiles, channels)`, and its transpose."""

    def __init__(self, matrix: Tensor, padding: int, shape: tuple[int, int, int]) -> None:
        self.shape = count, height, width = shape
        across = _along_axis(matrix, padding, count * height, width, 1)
        down = _along_axis(matrix, padding, 6 * count, height, -(-width // 4))
        self.across, self.down, self.down_back, self.across_back = map(_product, (across, down, down.T, across.T))

    def to_tiles(self, pixels: Tensor) -> Tensor:
        return self.down(self.across(pixels.flatten(0, 2))).view(36, -1, pixels.shape[-1])

    def to_pixels(self, tiles: Tensor) -> Tensor:
        return self.across_back(self.down_back(tiles.flatten(0, 1))).view(*self.shape, -1)


@lru_cache(maxsize=24)
def _transforms(count: int, height: int, width: int, dtype: torch.dtype) -> tuple[_Transform, _Transform]:
    shape = count, height, width
    inputs, outputs = torch.tensor(_INPUT, dtype=dtype), torch.tensor(_OUTPUT, dtype=dtype)
    return _Transform(inputs, 1, shape), _Transform(outputs.T, 0, shape)


def _along_axis(matrix: Tensor, padding: int, outer: int, length: int, inner: int) -> Tensor:
    """The sparse matrix from `(outer, length, inner)` to `(6, outer, tile, inner)` that applies `matrix` to each tile."""
    tiles = -(-length // 4)
    places = 4 * torch.arange(tiles)[:, None] + torch.arange(matrix.shape[1]) - padding
    row, tile, column = ((matrix[:, None] != 0) & (places >= 0) & (places < length)).nonzero().T[..., None, None]
    before, after = torch.arange(outer)[:, None], torch.arange(inner)
    targets = ((row * outer + before) * tiles + tile) * inner + after
    sources = (before * length + places[tile, column]) * inner + after
    indices, values = torch.stack([targets, sources]).flatten(1), matrix[row, column].expand_as(targets).flatten()
    size = 6 * outer * tiles * inner, outer * length * inner
    return torch.sparse_coo_tensor(indices, values, size, check_invariants=False)


def _product(sparse: Tensor) -> Callable[[Tensor], Tensor]:
    """`rows -> sparse @ rows`, several times faster than torch's own sparse product."""
    sparse = sparse.coalesce()
    targets, sources = sparse.indices().int()
    offsets = torch.searchsorted(targets, torch.arange(len(sparse) + 1, dtype=torch.int32), out_int32=True)
    weights = sparse.values()
    return lambda rows: embedding_bag(
        sources, rows.detach(), offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
