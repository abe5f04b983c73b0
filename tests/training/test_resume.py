import errno
import os
import random
import resource
import signal
import time

import pytest
import torch

from fewshot.runs.checkpoint import load_checkpoint
from fewshot.runs.folder import BEST, LAST


def assert_same_run(commands, found, expected):
    for name in (BEST, LAST):
        ours, theirs = (load_checkpoint(folder / name) for folder in (found, expected))
        torch.testing.assert_close(ours.content["state_dict"], theirs.content["state_dict"], rtol=0, atol=0)
        assert [row | {"seconds": 0} for row in ours.record["history"]] == [
            row | {"seconds": 0} for row in theirs.record["history"]
        ]
    assert commands.results(found)["test"] == commands.results(expected)["test"]


def epochs_kept(folder):
    return load_checkpoint(folder / LAST).record["history"][-1]["epoch"] if (folder / LAST).exists() else 0


def wait_for(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.is_alive(), process.logs[1].read_text()
        assert time.monotonic() < deadline
        time.sleep(0.001)


def at_save(number, action):
    """Do `action` halfway through writing the run's `number`th checkpoint."""

    def patch():
        save, calls = torch.save, iter(range(1, 1000))

        def interrupted(content, file):
            if next(calls) == number:
                file.write(b"PK\3\4 half a checkpoint")
                file.flush()
                action()
            save(content, file)

        torch.save = interrupted

    return patch


def kill_self():
    os.kill(os.getpid(), signal.SIGKILL)


def test_two_and_two_epochs_are_four_whatever_the_workers(commands, tmp_path):
    recipe = ["augmentation=paper", "scheduler.step_size=1", "head.learn_scale=true"]
    commands.train(tmp_path / "whole", *recipe, "trainer.max_epochs=4")
    commands.train(tmp_path / "halves", *recipe, "workers=2")
    commands.run("train", f"resume={tmp_path / 'halves'}", "trainer.max_epochs=4")
    assert_same_run(commands, tmp_path / "halves", tmp_path / "whole")
    assert not (commands.folder / "runs").exists()


def test_epochs_differ_under_a_real_trainer(commands, tmp_path):
    commands.train(tmp_path, "optimizer.lr=0")
    first, second = load_checkpoint(tmp_path / LAST).record["history"]
    assert first["train/loss"] != second["train/loss"]


@pytest.mark.parametrize("regularisers", [[], ["regularisers=[mixup,cutout]"]])
def test_whole_class_training_resumes_within_its_schedule(commands, tmp_path, regularisers):
    recipe = ["objective=whole_class", "optimizer=muon", "scheduler=one_cycle", "trainer.max_epochs=4", "workers=1"]
    recipe += regularisers
    commands.train(tmp_path / "whole", *recipe)
    assert commands.train(tmp_path / "cut", *recipe, before=at_save(4, kill_self), check=False).code == -9
    assert 0 < epochs_kept(tmp_path / "cut") < 4
    assert "schedule" in commands.refuses("train", f"resume={tmp_path / 'cut'}", "trainer.max_epochs=9")
    commands.run("train", f"resume={tmp_path / 'cut'}")
    assert_same_run(commands, tmp_path / "cut", tmp_path / "whole")


def test_twenty_random_kills(commands, tmp_path):
    recipe = ["trainer.max_epochs=60", "episodes.train.count=2", "optimizer.lr=0.02"]
    commands.train(tmp_path / "whole", *recipe)
    folder, chance, best, kept = tmp_path / "killed", random.Random(0), -1, 0
    arguments = [*commands.TINY, *recipe, f"hydra.run.dir={folder}"]
    for kill in range(20):
        begun = tmp_path / f"begun{kill}"
        while_writing = at_save(chance.randint(1, 3), kill_self) if kill % 2 else None

        def before(begun=begun, while_writing=while_writing, limit=kept + 2):
            from fewshot.training.module import FewShotModule

            step = FewShotModule.training_step

            def marked(self, *args):
                begun.write_text(str(self.current_epoch))
                if self.current_epoch > limit:  # however late the kill comes, there is a run left to resume
                    kill_self()
                return step(self, *args)

            FewShotModule.training_step = marked
            if while_writing:
                while_writing()

        process = commands.start("train", *arguments, before=before)
        if not while_writing:
            wait_for(begun.exists, process)
            time.sleep(chance.uniform(0, 0.2))
            process.kill()
        process.join()
        assert process.exitcode == -9
        kept = epochs_kept(folder)
        assert kept >= int(begun.read_text() or 0)  # only the epoch in progress is lost
        if (folder / BEST).exists():
            accuracy = load_checkpoint(folder).record["validation"]["accuracy"]
            assert accuracy >= best
            best = accuracy
        arguments = [f"resume={folder}"]
    commands.run("train", *arguments)
    assert_same_run(commands, folder, tmp_path / "whole")
    assert not list(folder.rglob(".partial*"))


def test_a_full_disk_loses_only_the_epoch_being_written(commands, tiny_run, tmp_path):
    def fill():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    result = commands.train(tmp_path, before=at_save(3, fill), check=False)
    assert result.code == 1
    assert "No space left" in result.err
    assert epochs_kept(tmp_path) == 1

    def refuse_large_files():  # a write that really fails, inside torch.save
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 * (tmp_path / LAST).stat().st_size // 3,) * 2)

    result = commands.run("train", f"resume={tmp_path}", before=refuse_large_files, check=False)
    assert "Error: File too large" in result.err
    commands.run("train", f"resume={tmp_path}")
    assert_same_run(commands, tmp_path, tiny_run)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_running_job_is_locked_and_a_signal_gives_the_true_exit_code(commands, tmp_path, stop):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    arguments = [*commands.TINY, "trainer.max_epochs=100000", f"hydra.run.dir={tmp_path}"]
    process = commands.start("train", *arguments, before=as_in_a_terminal)
    try:
        wait_for((tmp_path / LAST).exists, process)
        assert "Another process" in commands.refuses("train", f"resume={tmp_path}")
        os.kill(process.pid, stop)
        process.join(60)
    finally:
        process.kill()
    assert process.exitcode == 128 + stop
    assert f"resume={tmp_path}" in process.logs[0].read_text()


def test_a_resumed_run_keeps_its_recipe(commands, tmp_path):
    commands.train(tmp_path)
    results = commands.results(tmp_path)
    assert "optimizer.lr cannot change" in commands.refuses("train", f"resume={tmp_path}", "optimizer.lr=0.5")
    assert "already trained for 2" in commands.refuses("train", f"resume={tmp_path}", "trainer.max_epochs=1")
    commands.run("train", f"resume={tmp_path}")
    assert commands.results(tmp_path) == results
