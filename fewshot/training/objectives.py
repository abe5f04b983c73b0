"""What a training batch is, and how its features become a loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fewshot.data.sampling import Episodes, EpisodeSampler, Sampler, ShuffledSampler
from fewshot.errors import InputError
from fewshot.evaluation import episode_labels
from fewshot.heads import Head


class Objective(nn.Module, ABC):
    def __init__(self, label_smoothing: float = 0.0) -> None:
        super().__init__()
        if not 0 <= label_smoothing < 1:
            raise InputError(f"objective.label_smoothing must be from 0 to under 1, not {label_smoothing}.")
        self.label_smoothing = label_smoothing

    @abstractmethod
    def prepare(self, labels: Sequence[int], episodes: Episodes, dim: int) -> Sampler:
        """Take the training set's shape, and say how to draw batches from it."""

    @abstractmethod
    def classify(self, head: Head, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and the answers that they should give."""

    def forward(self, head: Head, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Loss and accuracy."""
        logits, answers = self.classify(head, features, labels)
        loss = nn.functional.cross_entropy(logits, answers, label_smoothing=self.label_smoothing)
        return loss.float(), (logits.argmax(-1) == answers).float().mean()


class Episodic(Objective):
    """Each batch is a few-shot task, which the head solves (Snell et al., 2017)."""

    def prepare(self, labels: Sequence[int], episodes: Episodes, dim: int) -> Sampler:
        self.episodes = episodes
        return EpisodeSampler(labels, episodes)

    def classify(self, head: Head, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        way, shot, query = self.episodes.way, self.episodes.shot, self.episodes.query
        by_class = features.unflatten(0, (way, shot + query))
        support_labels, query_labels = episode_labels(way, shot, query, features.device)
        logits = head(by_class[:, :shot].flatten(0, 1), support_labels, by_class[:, shot:].flatten(0, 1), way)
        return logits, query_labels


class WholeClass(Objective):
    """Ordinary batches, classified by the geometry's distance to one learnt prototype for each training class."""

    def __init__(self, batch_size: int = 80, label_smoothing: float = 0.0) -> None:
        super().__init__(label_smoothing)
        self.batch_size = batch_size

    def prepare(self, labels: Sequence[int], episodes: Episodes, dim: int) -> Sampler:
        # Stored at unit norm and used at the norm of features, so that they learn as fast as the backbone's weights.
        self.gain = dim**0.5
        self.prototypes = nn.Parameter(torch.randn(max(labels) + 1, dim) / self.gain)
        return ShuffledSampler(labels, self.batch_size)

    def classify(self, head: Head, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        geometry = head.geometry
        distances = geometry.pairwise_distance(geometry.embed(features), geometry.embed(self.prototypes * self.gain))
        return -head.scale * distances, labels
