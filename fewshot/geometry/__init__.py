"""Spaces to embed features in."""

from fewshot.geometry.base import Geometry, Points

__all__ = ["Geometry", "Points"]
