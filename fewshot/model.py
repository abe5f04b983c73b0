"""A backbone and a head."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fewshot.backbones import Backbone
from fewshot.construction import construct
from fewshot.data.preprocessing import Preprocessing
from fewshot.geometry import Geometry
from fewshot.heads import Head

Section = Mapping[str, Any]


class FewShotModel(nn.Module):
    def __init__(self, backbone: Backbone, head: Head, preprocessing: Preprocessing | None = None) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        self.preprocessing = preprocessing or Preprocessing(**backbone.preprocessing())

    @property
    def device(self) -> torch.device:
        return self.head.log_scale.device

    def forward(self, support_images: Tensor, labels: Tensor, query_images: Tensor) -> Tensor:
        """Logits for one episode of normalised images."""
        features = self.backbone(torch.cat([support_images, query_images]))
        return self.head(features[: len(labels)], labels, features[len(labels) :])

    @torch.no_grad()
    def embed(self, images: Tensor) -> Tensor:
        """float32 features of uint8 images from `preprocessing.prepare`. Each depends on its own image alone."""
        was_training = self.backbone.training
        self.backbone.eval()
        try:
            with torch.autocast(self.device.type, enabled=False):
                return self.backbone(self.preprocessing.normalise(images.to(self.device)))
        finally:
            self.backbone.train(was_training)


def build_head(geometry: Section, head: Section, trust: bool = False) -> Head:
    return construct("head", head, Head, construct("geometry", geometry, Geometry, trust=trust), trust=trust)


def build_model(backbone: Section, geometry: Section, head: Section, trust: bool = False) -> FewShotModel:
    """A new model from the three config sections of these names."""
    built_head = build_head(geometry, head, trust)  # first, because it is the quicker to refuse
    return FewShotModel(construct("backbone", backbone, Backbone, trust=trust), built_head)
