"""Labelling a user's images with a trained or a pretrained model. docs/predict.md is the manual."""

from fewshot.inference.calibration import Calibration
from fewshot.inference.classifier import Classifier, Prediction
from fewshot.inference.loading import load

__all__ = ["Calibration", "Classifier", "Prediction", "load"]
