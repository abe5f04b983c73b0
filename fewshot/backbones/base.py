"""What the rest of the package needs from a backbone."""

from typing import Any

from torch import nn


class Backbone(nn.Module):
    """Maps normalised `(n, 3, size, size)` images to `(n, dim)` features. A plug-in sets `dim` and writes `forward`."""

    dim: int
    takes_any_size = False

    def preprocessing(self) -> dict[str, Any]:
        """The arguments of `fewshot.data.preprocessing.Preprocessing` in which this backbone departs from the paper."""
        return {}
