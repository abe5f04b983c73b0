"""Which settings define an experiment, and which of them vary among some runs."""

import json
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PureWindowsPath
from typing import Any, TypeAlias

from fewshot.settings import flat_keys

Settings: TypeAlias = dict[str, str]  # group choices, dotted config keys, and where the weights came from

LEADING = ("experiment", "head", "backbone")
# These say where and how a run was carried out, or the report reads them from the results themselves.
INCIDENTAL = (
    *("seed", "backbone.dim", "hyperbolic_k", "episodes.test.way", "episodes.test.shot", "episodes.test.query"),
    *("resume", "trust", "cache_dir", "workers", "compile", "logger", "logger.*"),
    *("data.root", "data.download", "data.url", "data.checksum*"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy*", "trainer.enable_*"),
    *("trainer.log_every_n_steps", "trainer.default_root_dir", "trainer.num_sanity_val_steps", "trainer.profiler*"),
    *("trainer.benchmark", "trainer.deterministic", "trainer.detect_anomaly"),
)


def defining_settings(results: dict[str, Any]) -> Settings:
    """From a results.json. Runs of one dimension that agree in all of these differ only by chance."""
    settings, training = _configured(results), results.get("trained_as", results)
    # An evaluation may replace the geometry and the head, but the weights still depend on those they were trained with.
    for key, value in _configured(training).items():
        if key.partition(".")[0] in ("geometry", "head"):
            settings[f"trained_{key}"] = value
    if data := results.get("trained_on") or ("training" in results and results["data"]):
        settings["trained_on"] = f"{data['name']}-{data['fingerprint'][:8]}"
        settings["ranks"] = str(training.get("training", {}).get("ranks", 1))  # they multiply the batch
        settings["weights"] = PureWindowsPath(results.get("checkpoint", "best.ckpt")).name  # reads both separators
    return settings


def varying_keys(runs: Sequence[Settings]) -> tuple[str, ...]:
    """The geometry, and the keys that tell these runs apart without merely following from another."""
    keys = ["geometry"]
    every = {key for run in runs for key in run} - {"geometry"}
    for key in sorted(every, key=lambda key: (key not in LEADING, "." in key, key)):
        # A key is expected to change with its own group's choice, and with the experiment.
        causes = sorted({"experiment", key.partition(".")[0]} - {key})
        outcomes = {tuple(run.get(name) for name in (*causes, key)) for run in runs}
        varies = len(outcomes) > len({outcome[:-1] for outcome in outcomes})
        if varies and not any(_copies(key, other, runs) for other in keys):
            keys.append(key)
    return tuple(keys)


def _copies(key: str, other: str, runs: Sequence[Settings]) -> bool:
    """As scheduler.max_lr does optimizer.lr, and trained_head does head."""
    return key.endswith(other.rpartition(".")[2]) and all(run[key] == run.get(other) for run in runs if key in run)


def _configured(results: dict[str, Any]) -> Settings:
    pairs = flat_keys(results["config"]) | flat_keys(results["choices"])
    return {key: _text(value) for key, value in pairs.items() if not any(fnmatchcase(key, x) for x in INCIDENTAL)}


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # scale=1 and scale=1.0 are one setting
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
