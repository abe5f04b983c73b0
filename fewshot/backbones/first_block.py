"""Conv-4's first block on a CPU, without ever holding its full-size output.

A convolution is linear in the 27 numbers of an input patch, so the patches' mean and covariance give its batch
statistics before it runs. BatchNorm then folds into the weights, and convolution and pooling go through the batch in
chunks that stay in cache. Autograd differentiates the folding; only the chunked part has a backward of its own.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

PIXELS_PER_THREAD = 2 * 84 * 84


def first_block(images: Tensor, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> Tensor:
    """`max_pool2d(relu(norm(conv(images))), 2)`, for images that need no gradient."""
    assert norm.running_mean is not None
    assert norm.running_var is not None
    weight = conv.weight.flatten(1)
    padded = functional.pad(images.contiguous(), (1, 1, 1, 1))
    mean, variance = _batch_statistics(padded, weight, norm) if norm.training else (norm.running_mean, norm.running_var)
    gain = norm.weight * (variance + norm.eps).rsqrt()
    folded = torch.cat([weight * gain[:, None], (norm.bias - mean * gain)[:, None]], 1)
    return _ConvolveAndPool.apply(padded, folded).permute(0, 3, 1, 2)


def _chunk_size(padded: Tensor) -> int:
    return max(1, PIXELS_PER_THREAD * torch.get_num_threads() // ((padded.shape[2] - 2) * (padded.shape[3] - 2)))


def _patches(padded: Tensor) -> Tensor:
    """`(n, 28, pixels)`: each pixel's patch, and a 1 for the bias."""
    windows = padded.unfold(2, 3, 1).unfold(3, 3, 1).permute(0, 1, 4, 5, 2, 3)
    patches = padded.new_empty(len(padded), 28, *windows.shape[-2:])
    patches[:, :27].view(windows.shape).copy_(windows)
    patches[:, 27] = 1
    return patches.flatten(2)


def _batch_statistics(padded: Tensor, weight: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
    """Mean and variance of each output channel. Updates the running statistics as BatchNorm does."""
    # Without a shift, a bright and nearly flat batch would lose its variance to rounding.
    shift = padded.mean((0, 2, 3), keepdim=True)
    moments = padded.new_zeros(28, 28, dtype=torch.float64)
    for chunk in padded.split(_chunk_size(padded)):
        patches = _patches(chunk - shift)
        moments += torch.bmm(patches, patches.mT).sum(0, dtype=torch.float64)
    count = moments[27, 27]
    centre = moments[27, :27] / count
    covariance = moments[:27, :27] / count - torch.outer(centre, centre)
    mean = (weight.double() @ (centre + shift.flatten().repeat_interleave(9))).to(weight.dtype)
    variance = (weight.double() @ covariance * weight).sum(1).clamp_min(0).to(weight.dtype)
    with torch.no_grad():
        norm.num_batches_tracked += 1
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)
    return mean, variance


class _ConvolveAndPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, padded: Tensor, folded: Tensor) -> Tensor:
        height, width = padded.shape[2] - 2, padded.shape[3] - 2
        result = padded.new_empty(len(padded), height // 2, width // 2, len(folded))
        winners = torch.empty_like(result, dtype=torch.int16 if height * width <= 2**15 else torch.int32)
        for chunk, target, winner in zip(
            *(x.split(_chunk_size(padded)) for x in (padded, result, winners)), strict=True
        ):
            full = torch.bmm(_patches(chunk).mT, folded.T.expand(len(chunk), -1, -1))
            full = full.view(len(chunk), height, width, -1).permute(0, 3, 1, 2)
            pooled, places = functional.max_pool2d(full, 2, return_indices=True)
            torch.clamp_min(pooled.permute(0, 2, 3, 1), 0, out=target)
            if ctx.needs_input_grad[1]:
                winner.copy_(places.permute(0, 2, 3, 1))
        ctx.save_for_backward(padded, result, winners)
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        padded, result, winners = ctx.saved_tensors
        total = padded.new_zeros(28, result.shape[-1])
        chunks = (x.split(_chunk_size(padded)) for x in (padded, result, winners, gradient))
        for chunk, output, winner, part in zip(*chunks, strict=True):
            patches = _patches(chunk)
            active = torch.ops.aten.threshold_backward(part, output, 0)
            full = padded.new_zeros(len(chunk), patches.shape[-1], total.shape[-1])
            full.scatter_(1, winner.flatten(1, 2).long(), active.flatten(1, 2))
            total += torch.bmm(patches, full).sum(0)
        return None, total.T
