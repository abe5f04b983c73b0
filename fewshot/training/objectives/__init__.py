"""What a training batch is, and how it becomes a loss."""

from fewshot.training.objectives.auxiliary import WithAuxiliaryLoss
from fewshot.training.objectives.base import Objective, Step
from fewshot.training.objectives.classifiers import CosineClassifier, LinearClassifier
from fewshot.training.objectives.episodic import Episodic
from fewshot.training.objectives.regularisers import Cutout, Mixup, Regulariser
from fewshot.training.objectives.squared_error import SquaredError
from fewshot.training.objectives.whole_class import WholeClass

__all__ = [
    "CosineClassifier",
    "Cutout",
    "Episodic",
    "LinearClassifier",
    "Mixup",
    "Objective",
    "Regulariser",
    "SquaredError",
    "Step",
    "WholeClass",
    "WithAuxiliaryLoss",
]
