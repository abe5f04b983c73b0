"""Checks that read every file. Their findings are remembered until the file changes."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from fewshot.data.reading import BrokenImageError, content_digest, file_stamp, read_image
from fewshot.data.samples import Sample
from fewshot.files import write_json

_THREADS = min(4, os.cpu_count() or 1)  # few, because each may hold a whole photograph


def find_broken(samples: Sequence[Sample], memory: Path) -> dict[Sample, str]:
    """What is wrong with each image that cannot be read."""

    def fault(sample: Sample) -> str:
        try:
            read_image(sample.path, sample.box)
        except BrokenImageError as error:
            return str(error)
        return ""

    faults = _remembered(samples, fault, memory, "Checking images")
    return {sample: text for sample, text in zip(samples, faults, strict=True) if text}


def find_identical(samples: Sequence[Sample], split_of: dict[str, str], memory: Path) -> list[tuple[Sample, Sample]]:
    """Pairs in different splits with the same bytes and box."""

    def across_splits(keys: Sequence[object], members: Sequence[Sample]) -> list[list[Sample]]:
        groups = defaultdict(list)
        for key, sample in zip(keys, members, strict=True):
            if key:
                groups[key, sample.box].append(sample)
        return [group for group in groups.values() if len({split_of[s.label] for s in group}) > 1]

    def size(sample: Sample) -> int:
        with suppress(OSError):
            return Path(sample.path).stat().st_size
        return 0

    def digest(sample: Sample) -> str:
        with suppress(BrokenImageError):
            return content_digest(sample.path)
        return ""

    suspects = [sample for group in across_splits([size(s) for s in samples], samples) for sample in group]
    groups = across_splits(_remembered(suspects, digest, memory, "Comparing images"), suspects)
    return [(first, next(s for s in rest if split_of[s.label] != split_of[first.label])) for first, *rest in groups]


def _remembered(samples: Sequence[Sample], examine: Callable[[Sample], str], memory: Path, title: str) -> list[str]:
    keys = [hashlib.sha256(os.fsencode(f"{file_stamp(s.path)}{s.box}")).hexdigest()[:20] for s in samples]
    known: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        known = dict(json.loads(memory.read_text(encoding="utf-8")))
    if new := {key: sample for key, sample in zip(keys, samples, strict=True) if key not in known}:
        from tqdm import tqdm

        with ThreadPoolExecutor(_THREADS) as pool:
            found = tqdm(pool.map(examine, new.values()), desc=title, total=len(new), unit=" images", delay=1)
            known.update(zip(new, found, strict=True))
        with suppress(OSError, UnicodeError):  # only the next run's time is lost
            write_json(memory, {key: known[key] for key in keys})
    return [known[key] for key in keys]
