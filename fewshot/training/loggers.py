"""Where a run is shown while it trains. The run folder is written whichever is chosen."""

from pathlib import Path
from typing import Any


class Logger:
    """`logger=csv`: the run folder and nothing more. Only rank 0 calls a logger."""

    def start(self, folder: Path, name: str, group: str | None, config: dict[str, Any]) -> None:
        """Called once the input has been checked, also on a resume. Jobs of one sweep have the same `group`."""

    def log(self, row: dict[str, float]) -> None:
        """One row of metrics.csv."""

    def finish(self, results: dict[str, Any] | None, exit_code: int) -> None:
        """The content of results.json, or None if the run failed. The pictures are in the folder by now."""
