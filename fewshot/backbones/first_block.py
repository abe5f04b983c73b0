"""Conv-4's first block on a CPU, without ever holding its full-size output.

A convolution is linear in the 27 numbers of an input patch, so the patches' mean and covariance give its batch
statistics before it runs. BatchNorm then folds into the weights, and convolution and pooling go through the batch in
chunks that stay in cache. Autograd differentiates the folding. The rest has a backward of its own, which sums only the
patches that won the pooling. Tensors here are `(n, height, width, channels)`.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

PIXELS_PER_THREAD = 2 * 84 * 84
PATCH, PATCH_ROW = 27, 32  # a patch's row is filled up with ones: one for the bias, the rest for alignment


def first_block(images: Tensor, conv: nn.Conv2d, norm: Any) -> Tensor:
    """`max_pool2d(relu(norm(conv(images))), 2)`, for images that need no gradient."""
    weight = conv.weight.permute(0, 2, 3, 1).flatten(1)
    padded = functional.pad(images.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).contiguous()
    mean, variance = _batch_statistics(padded, weight, norm) if norm.training else (norm.running_mean, norm.running_var)
    gain = norm.weight * (variance + norm.eps).rsqrt()
    return _ConvolveAndPool.apply(padded, weight * gain[:, None], norm.bias - mean * gain).permute(0, 3, 1, 2)


def _chunk_size(padded: Tensor) -> int:
    return max(1, PIXELS_PER_THREAD * torch.get_num_threads() // ((padded.shape[1] - 2) * (padded.shape[2] - 2)))


def _patches(padded: Tensor) -> Iterator[Tensor]:
    """`(n, pixels, PATCH_ROW)` for one chunk after another, all in the same memory."""
    size, height, width = min(len(padded), _chunk_size(padded)), padded.shape[1] - 2, padded.shape[2] - 2
    patches = padded.new_ones(size, height, width, PATCH_ROW)
    for chunk in padded.split(size):
        triples = chunk.flatten(2).unfold(2, 9, 3)
        for row in range(3):
            patches[: len(chunk), ..., 9 * row : 9 * row + 9] = triples[:, row : row + height]
        yield patches[: len(chunk)].flatten(1, 2)


def _batch_statistics(padded: Tensor, weight: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    """Mean and variance of each output channel. Updates the running statistics as BatchNorm does."""
    # Without a shift, a bright and nearly flat batch would lose its variance to rounding.
    shift = padded.flatten(2).mean((0, 1)).view(-1, 3).mean(0)
    moments = padded.new_zeros(PATCH_ROW, PATCH_ROW, dtype=torch.float64)
    for patches in _patches((padded.flatten(2) - shift.repeat(padded.shape[2])).view_as(padded)):
        moments += torch.bmm(patches.mT, patches).sum(0, dtype=torch.float64)
    count = moments[PATCH, PATCH]
    centre = moments[PATCH, :PATCH] / count
    covariance = moments[:PATCH, :PATCH] / count - torch.outer(centre, centre)
    mean = (weight.double() @ (centre + shift.repeat(9))).to(weight.dtype)
    variance = (weight.double() @ covariance * weight).sum(1).clamp_min(0).to(weight.dtype)
    with torch.no_grad():
        norm.num_batches_tracked += 1
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)
    return mean, variance


class _ConvolveAndPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, padded: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        height, width, size = padded.shape[1] - 2, padded.shape[2] - 2, _chunk_size(padded)
        result = padded.new_empty(len(padded), height // 2, width // 2, len(weight))
        winners = torch.empty_like(result, dtype=torch.int16 if height * width <= 2**15 else torch.int32)
        filters = weight.view(-1, 3, 3, 3).permute(0, 3, 1, 2)
        for chunk, target, winner in zip(padded.split(size), result.split(size), winners.split(size), strict=True):
            full = functional.conv2d(chunk.permute(0, 3, 1, 2), filters, bias)
            pooled, places = functional.max_pool2d(full, 2, return_indices=True)
            torch.clamp_min(pooled.permute(0, 2, 3, 1), 0, out=target)
            if any(ctx.needs_input_grad):
                winner.copy_(places.permute(0, 2, 3, 1))
        ctx.save_for_backward(padded, result, winners)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        padded, result, winners = ctx.saved_tensors
        total = padded.new_zeros(result.shape[-1], PATCH_ROW)
        chunks = (batch.split(_chunk_size(padded)) for batch in (result, winners, gradient))
        for patches, output, winner, part in zip(_patches(padded), *chunks, strict=True):
            starts = torch.arange(len(patches), dtype=torch.int32).view(-1, 1, 1, 1) * patches.shape[1]
            # One bag for each channel of each pooled row: its winners' patches, weighted by their gradients.
            places = _by_channel(winner.int() + starts)
            weights = _by_channel(torch.ops.aten.threshold_backward(part, output, 0))
            sums = functional.embedding_bag(places, patches.flatten(0, 1), mode="sum", per_sample_weights=weights)
            total += sums.view(-1, *total.shape).sum(0)
        return None, total[:, :PATCH], total[:, PATCH]


def _by_channel(maps: Tensor) -> Tensor:
    """`(n * height * channels, width)`."""
    return maps.mT.reshape(-1, maps.shape[2])
