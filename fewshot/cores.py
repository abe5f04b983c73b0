"""How many processor cores this process should use."""

import os


def usable_cores() -> int:
    if share := os.environ.get("FEWSHOT_CORES"):  # from the devices launcher
        return int(share)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
