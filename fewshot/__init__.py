"""Few-shot image classification in Euclidean, spherical and hyperbolic space."""

__version__ = "0.1.0"
