"""A fitted head as a function of features. The Python API, the command and the ONNX file all run this."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from fewshot.heads import Head
from fewshot.heads.base import Fit, class_membership
from fewshot.inference.calibration import Calibration, calibrate
from fewshot.inference.uneven import shot_offsets


class Scores(NamedTuple):
    probabilities: Tensor  # (queries, way)
    distances: Tensor  # (queries, way), to each class's midpoint
    familiarity: Tensor  # (queries,); NaN where nothing says what is usual
    to_examples: Tensor  # (queries, examples)


@dataclass(frozen=True)
class Decision:
    features: Tensor
    labels: Tensor
    fit: Fit
    offsets: Tensor
    points: Tensor  # the examples, then each class's midpoint
    usual_distances: Tensor
    calibration: Calibration

    @classmethod
    @torch.no_grad()
    def make(cls, head: Head, features: Tensor, labels: Tensor, validation: dict[str, Tensor] | None) -> Self:
        membership = class_membership(labels)
        fit, points = head.fit(features, membership), head.geometry.embed(features)
        midpoints = head.geometry.midpoint(points, membership.float())
        calibration, usual = calibrate(head, features, membership, validation)
        offsets = shot_offsets(head, features, membership)
        return cls(features, labels, fit, offsets, torch.cat([points, midpoints]), usual, calibration)

    def scores(self, head: Head, query: Tensor) -> Scores:
        logits = head.logits(self.fit, query).double() + self.offsets.double()
        distances = head.geometry.pairwise_distance(head.geometry.embed(query), self.points)
        to_examples, to_midpoints = distances[:, : len(self.labels)], distances[:, len(self.labels) :]
        return Scores(
            (logits / self.calibration.temperature).softmax(-1),
            to_midpoints,
            (self.usual_distances >= to_examples.amin(-1, keepdim=True)).double().mean(-1),
            to_examples,
        )

    def plain(self) -> dict[str, Any]:
        return vars(self) | {"calibration": asdict(self.calibration)}

    @classmethod
    def from_plain(cls, content: dict[str, Any]) -> Self:
        content = content | {"calibration": Calibration(**content["calibration"])}
        return cls(**content)
