import os
import subprocess
from pathlib import Path

import pytest
import torch

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
torch.set_num_threads(1)  # the suite runs one worker a core


@pytest.fixture(scope="session")
def shared():
    """The folder of reference vectors and real data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference folder ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def cub_sample(shared, tmp_path_factory):
    """A folder that holds CUB_200_2011 with 300 real images."""
    folder = tmp_path_factory.mktemp("real")
    subprocess.run(["bash", shared / "data" / "unpack", folder, "cub_sample"], check=True)
    return folder / "cub_sample"
