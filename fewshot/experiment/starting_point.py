"""Where a run's training starts: at its own last checkpoint, from another run's weights, or from nothing."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from fewshot.data.recognition import join_marks, seen_classes
from fewshot.errors import InputError, InputWarning
from fewshot.experiment.assembly import Run
from fewshot.runs.checkpoint import Checkpoint, load_checkpoint
from fewshot.runs.folder import BEST, LAST, METRICS, RESULTS, SETTINGS


@dataclass(frozen=True)
class StartingPoint:
    """`checkpoint` is for `Trainer.fit` to resume from. `is_trained` says that no epoch is left to train."""

    checkpoint: Path | None = None
    is_trained: bool = False


def find_starting_point(run: Run) -> StartingPoint:
    """Also loads the weights of `init_from`, and brings `run.record` in line with what the weights have seen."""
    folder = run.job.folder
    if not (folder / LAST).exists():
        _require_nothing_lost(folder)
        _warm_start(run)
        return StartingPoint()
    last = load_checkpoint(folder / LAST)
    if last.record["data"]["fingerprint"] != run.record["data"]["fingerprint"]:
        raise InputError(
            f"The images have changed since the run in {folder} began, or some are now left out as the notes above "
            f"say. Point data.root at the same images, or start a new run from its weights with init_from={folder}."
        )
    if "optimizer_states" not in last.content:  # it was only tested
        _warm_start(run)
        return StartingPoint()
    if last.record["ranks"] != run.record["ranks"] and run.module.scheduler_interval == "step":
        raise InputError(f"This run's schedule counts the steps of {last.record['ranks']} devices. Resume on as many.")
    done, wanted = last.record["history"][-1]["epoch"], run.trainer.max_epochs
    if wanted is not None and 0 <= wanted < done:
        raise InputError(f"This run has already trained for {done} epochs. Give trainer.max_epochs={done} or more.")
    if run.init_from:
        run.record["training_classes"], run.record["data"] = last.record["training_classes"], last.record["data"]
        run.record["training_images"] = last.record["training_images"]
    if _stopped_early(last):
        _warn(f"Early stopping ended this run at epoch {done}. To train on, start a run with init_from={folder}.")
        return StartingPoint(last.path, is_trained=True)
    return StartingPoint(last.path, is_trained=done == wanted and (folder / BEST).exists())


def _require_nothing_lost(folder: Path) -> None:
    """A run without last.ckpt may start again only if it never finished an epoch."""
    best = load_checkpoint(folder / BEST).record["history"][-1]["epoch"] if (folder / BEST).exists() else 0
    if best > 1 or (folder / METRICS).exists() or (folder / RESULTS).exists():
        fix = f", or copy {BEST.name} to {LAST.name} to go on from epoch {best}" if best else ", or start a new run"
        raise InputError(f"{folder} has lost {LAST.as_posix()}, so it cannot be resumed. Restore that file{fix}.")
    if (folder / SETTINGS).exists():
        _warn(f"The run in {folder} had not finished an epoch, so it starts from the beginning.")


def _stopped_early(checkpoint: Checkpoint) -> bool:
    states = checkpoint.content.get("callbacks", {}).values()
    return any(
        state.get("stopped_epoch") or state.get("stopping_reason") for state in states if isinstance(state, dict)
    )


def _warm_start(run: Run) -> None:
    """Take the backbone's weights from `init_from`, and the head's and the objective's where they mean the same."""
    if run.init_from is None:
        return
    source, module, config = load_checkpoint(run.init_from), run.module, run.job.config
    fresh = _load_backbone(module.model.backbone, source)
    _load_what_fits(module.model.head, source.head_weights(config))
    same_objective = source.config.get("objective", {}).get("_target_") == config["objective"]["_target_"]
    if same_objective and source.record["training_classes"] == run.record["training_classes"]:
        wrappers = sum(section is not None for section in (source.config["regularisers"] or {}).values())
        _load_what_fits(module.objective.innermost, source.weights("objective." * (1 + wrappers)))
    if fresh:
        _warn(f"{source.path} lacks {len(fresh)} of the backbone's weights, such as {fresh[0]}. They start afresh.")

    seen = source.record["training_classes"]
    run.record["training_classes"] = list(dict.fromkeys([*run.record["training_classes"], *seen]))
    run.record["training_images"] = join_marks(run.record["training_images"], source.record["training_images"])
    for split in ("val", "test"):
        if shared := seen_classes(run.index.splits[split], seen, source.record["training_images"]):
            note = (
                f"The weights of init_from were trained on {len(shared)} of the {split} classes, such as {shared[0]!r}."
            )
            run.record["data"]["notes"].append(note)
            _warn(note)


def _load_backbone(backbone: nn.Module, source: Checkpoint) -> list[str]:
    """Returns the names of the parameters that `source` does not have."""
    stored, parameters = source.weights("model.backbone."), dict(backbone.named_parameters())
    unfit = [name for name in parameters if name in stored and stored[name].shape != parameters[name].shape]
    if unfit or not parameters.keys() & stored.keys():
        detail = f"{unfit[0]} is {list(stored[unfit[0]].shape)} there" if unfit else "they share no weight"
        settings = " ".join(f"{key}={value}" for key, value in source.config.get("backbone", {}).items())
        raise InputError(f"init_from has another backbone: {detail}. Give this run the same one, which has {settings}.")
    _load_what_fits(backbone, stored)
    return [name for name in parameters if name not in stored]


def _load_what_fits(module: nn.Module, weights: dict) -> None:
    shapes = {name: tensor.shape for name, tensor in (*module.named_parameters(), *module.named_buffers())}
    module.load_state_dict({name: x for name, x in weights.items() if x.shape == shapes.get(name)}, strict=False)


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)
