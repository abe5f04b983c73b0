"""Lets a job that submitit started be queued again after a pre-emption."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

LOCAL_REQUEUE = 144  # the exit code by which a job asks submitit's local executor for another start
LONGEST_GRACE = 3600  # seconds


@contextmanager
def requeueable() -> Iterator[None]:
    """Slurm warns of a pre-emption with SIGTERM, and counts a job that ends in the grace time as failed.

    Lightning and loader workers do end on SIGTERM, so the process then waits for Slurm to kill and requeue it.
    """
    warned: list[int] = []
    if os.environ.get("SUBMITIT_EXECUTOR") == "slurm":
        signal.signal(signal.SIGTERM, lambda number, _: warned.append(number))  # Lightning adds its handler to this
    try:
        yield
    except BaseException as stop:
        if getattr(stop.__context__, "code", None) == LOCAL_REQUEUE:
            sys.exit(LOCAL_REQUEUE)
        if warned:
            print("Waiting for Slurm to requeue or end this job.", flush=True)
            time.sleep(LONGEST_GRACE)
        raise
