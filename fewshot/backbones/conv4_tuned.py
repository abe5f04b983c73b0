"""Conv-4 with the same parameters and results as `conv4.py`, arranged for speed."""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from fewshot.backbones.conv4 import Block, Conv4
from fewshot.backbones.first_block import first_block
from fewshot.backbones.winograd import winograd_conv


class TunedConv4(Conv4):
    def feature_map(self, images: Tensor) -> Tensor:
        # Accelerators, compilers and exporters do best with the stock operators.
        own_kernels = (
            images.device.type == "cpu"
            and not images.requires_grad
            and not torch.is_autocast_enabled("cpu")
            and not torch.compiler.is_compiling()
            and not torch.jit.is_tracing()
        )
        blocks = cast("list[Block]", list(self.blocks))
        if own_kernels and type(blocks[0].norm) is torch.nn.BatchNorm2d:
            first = blocks.pop(0)
            maps = first_block(images, first.conv, first.norm)
        else:
            maps = images.contiguous(memory_format=torch.channels_last)
        for block in blocks:
            maps = winograd_conv(maps, block.conv.weight) if own_kernels else block.conv(maps)
            maps = functional.max_pool2d(
                block.norm(maps), 2
            ).relu_()  # the two commute, and this way ReLU has less to do
        return maps
