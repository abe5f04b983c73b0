"""(support, labels, query) to logits."""

from fewshot.heads.base import Head
from fewshot.heads.margin import LargeMarginHead, PerceptronHead
from fewshot.heads.prototype import PrototypeHead

__all__ = ["Head", "LargeMarginHead", "PerceptronHead", "PrototypeHead"]
