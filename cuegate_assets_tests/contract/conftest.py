"""Fixtures for contract tests that run in a trainer's virtual environment."""

import os
import subprocess
from pathlib import Path

import pytest

from cuegate_assets_tests.support import tiny_qwen


@pytest.fixture(scope="session")
def trainer_bin():
    """The `bin` directory of the trainer's virtual environment."""
    return Path(os.environ["CONTRACT_ENV"]) / "bin"


@pytest.fixture(scope="session")
def trainer_model(trainer_bin, tmp_path_factory):
    """The directory of a tiny Qwen3-VL, written by the trainer's version of transformers."""
    model_directory = tmp_path_factory.mktemp("qwen")
    subprocess.run(
        [trainer_bin / "python", tiny_qwen.__file__, model_directory, "Qwen3VL", "with Qwen's ids"], check=True
    )
    return model_directory
