"""Training batches and the fixed validation and test episodes of one data set."""

from collections.abc import Iterator
from typing import Any

import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from fewshot.data.batches import TrainingBatches
from fewshot.evaluation import Evaluation


class RankKeys:
    """This rank's `(epoch, index)` keys. Ranks take turns through an epoch's batches, so no two share one."""

    def __init__(self, trainer: Trainer, batches_per_epoch: int, first_epoch: int = 0) -> None:
        self.trainer, self.first_epoch = trainer, first_epoch
        self.indices = range(trainer.global_rank, batches_per_epoch, trainer.world_size)

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        # A resumed trainer starts its first pass before it has restored its epoch, and before any `set_epoch`.
        epoch = max(self.trainer.current_epoch, self.first_epoch)
        return iter([(epoch, index) for index in self.indices])


class EpisodicDataModule(LightningDataModule):
    def __init__(self, batches: TrainingBatches, validation: Evaluation, test: Evaluation, workers: int) -> None:
        super().__init__()
        self.batches, self.validation, self.test, self.workers = batches, validation, test, workers
        self.first_epoch = 0

    def state_dict(self) -> dict[str, Any]:
        return {"epochs_done": self.trainer.current_epoch + 1 if self.trainer else 0}  # saved as an epoch ends

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.first_epoch = state_dict["epochs_done"]

    def train_dataloader(self) -> DataLoader[dict[str, Tensor]]:
        assert self.trainer is not None
        return DataLoader(
            self.batches,
            batch_size=None,
            sampler=RankKeys(self.trainer, len(self.batches), self.first_epoch),
            num_workers=self.workers,
            persistent_workers=self.workers > 0,
            prefetch_factor=4 if self.workers else None,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),  # or starting the loader would draw from the stream that dropout uses
        )

    def on_after_batch_transfer(self, batch: dict[str, Tensor], dataloader_idx: int) -> dict[str, Any]:
        return {"images": self.batches.finish(batch), "labels": batch["labels"]}
