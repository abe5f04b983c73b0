"""Images to features."""

from fewshot.backbones.base import Backbone
from fewshot.backbones.conv4 import Conv4
from fewshot.backbones.conv4_tuned import TunedConv4
from fewshot.backbones.timm_model import Timm

__all__ = ["Backbone", "Conv4", "Timm", "TunedConv4"]
