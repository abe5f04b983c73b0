"""The experiments of Weber et al., *Robust large-margin learning in hyperbolic space*, on seeded synthetic data."""
