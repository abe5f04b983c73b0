"""A padded 3x3 convolution for CPUs by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

Each 6x6 input tile gives a 4x4 output tile from 36 products a channel pair, where the direct sum takes 144. Work goes
through the batch in chunks that stay in cache. Tensors here are `(n, height, width, channels)`, and tiles are
`(rows, columns, n, tile row, tile column, channels)`.
"""

from typing import Any

import torch
from torch import Tensor

TILES_PER_THREAD = 256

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
    filters = _transform(weight.new_tensor(_FILTER), weight.permute(2, 3, 1, 0)).flatten(0, 1)
    return _Convolution.apply(images.permute(0, 2, 3, 1), filters).permute(0, 3, 1, 2)


def _transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    """`matrix @ tile @ matrix.T` over the first two axes."""
    new, old = matrix.shape
    rows = torch.mm(matrix, tiles.reshape(old, -1))
    return torch.bmm(matrix.expand(new, new, old), rows.view(new, old, -1)).view(new, new, *tiles.shape[2:])


def _tiles(canvas: Tensor, side: int) -> Tensor:
    return canvas.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)


class _Tiling:
    """The chunks of one batch, and zero-bordered canvases to cut their tiles from."""

    def __init__(self, images: Tensor, outputs: int) -> None:
        count, self.height, self.width, inputs = images.shape
        self.grid = rows, columns = -(-self.height // 4), -(-self.width // 4)
        self.chunk = max(1, min(count, TILES_PER_THREAD * torch.get_num_threads() // (rows * columns)))
        self.input = images.new_zeros(self.chunk, 4 * rows + 2, 4 * columns + 2, inputs)
        self.output = images.new_zeros(self.chunk, 4 * rows, 4 * columns, outputs)
        self.input_matrix, self.output_matrix = images.new_tensor(_INPUT), images.new_tensor(_OUTPUT)

    def input_spectrum(self, images: Tensor) -> Tensor:
        canvas = self.input[: len(images)]
        canvas[:, 1 : self.height + 1, 1 : self.width + 1] = images
        return _transform(self.input_matrix, _tiles(canvas, 6)).view(36, -1, images.shape[-1])

    def output_from(self, spectrum: Tensor) -> Tensor:
        tiles = _transform(self.output_matrix, spectrum.view(6, 6, -1, *self.grid, spectrum.shape[-1]))
        canvas = self.output[: tiles.shape[2]]
        _tiles(canvas, 4).copy_(tiles)
        return canvas[:, : self.height, : self.width]

    def gradient_spectrum(self, gradient: Tensor) -> Tensor:
        """The adjoint of `output_from`."""
        canvas = self.output[: len(gradient)]
        canvas[:, : self.height, : self.width] = gradient
        return _transform(self.output_matrix.T, _tiles(canvas, 4)).view(36, -1, gradient.shape[-1])

    def gradient_from(self, spectrum: Tensor) -> Tensor:
        """The adjoint of `input_spectrum`."""
        tiles = _transform(self.input_matrix.T, spectrum.view(6, 6, -1, *self.grid, spectrum.shape[-1]))
        canvas = torch.zeros_like(self.input[: tiles.shape[2]])
        overlapping = _tiles(canvas, 6)
        for rows in (slice(4), slice(4, 6)):  # no two tiles overlap within one of these four parts
            for columns in (slice(4), slice(4, 6)):
                overlapping[rows, columns].add_(tiles[rows, columns])
        return canvas[:, 1 : self.height + 1, 1 : self.width + 1]


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, filters: Tensor) -> Tensor:
        ctx.save_for_backward(images, filters)
        tiling = _Tiling(images, filters.shape[-1])
        result = images.new_empty(*images.shape[:3], filters.shape[-1])
        for source, target in zip(images.split(tiling.chunk), result.split(tiling.chunk), strict=True):
            target.copy_(tiling.output_from(torch.bmm(tiling.input_spectrum(source), filters)))
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        images, filters = ctx.saved_tensors
        tiling = _Tiling(images, filters.shape[-1])
        for_images, for_filters = torch.empty_like(images), torch.zeros_like(filters)
        for source, part, target in zip(*(x.split(tiling.chunk) for x in (images, gradient, for_images)), strict=True):
            spectrum = tiling.gradient_spectrum(part)
            for_filters.baddbmm_(tiling.input_spectrum(source).mT, spectrum)
            target.copy_(tiling.gradient_from(torch.bmm(spectrum, filters.mT)))
        return for_images, for_filters
