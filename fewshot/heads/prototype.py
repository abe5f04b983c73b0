"""Nearest-prototype classification in any geometry."""

import torch
from torch import Tensor

from fewshot.heads.base import Fit, Head


class PrototypeHead(Head):
    """Logits are `−scale ×` the distance to each class's midpoint (Snell et al., NeurIPS 2017)."""

    def fit(self, support: Tensor, membership: Tensor) -> Fit:
        return {"prototypes": self.geometry.midpoint(self.geometry.embed(support), membership.float())}

    def score(self, fit: Fit, query: Tensor) -> Tensor:
        distances = self.geometry.pairwise_distance(self.geometry.embed(query), fit["prototypes"])
        return -distances.to(torch.promote_types(query.dtype, torch.float32))
