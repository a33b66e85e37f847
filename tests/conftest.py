import logging
import shutil

import pytest
import torch
from commands import run_training

from ugs_nerfstudio.run.folder import Run
from ugs_nerfstudio.town.capture import write_town
from ugs_nerfstudio.town.spec import TownSpec

SMALL_TOWN = TownSpec(size=70, photo_width=160, distortion=-0.05, seed=1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def _own_log_handlers(monkeypatch):
    """`ugs` points the log at the standard output of the test that called it."""
    logger = logging.getLogger("ugs_nerfstudio")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)


@pytest.fixture(scope="session")
def small_town(tmp_path_factory):
    """The folder of a capture that no test may change, and the town that it shows."""
    folder = tmp_path_factory.mktemp("captures") / "town"
    return folder, write_town(SMALL_TOWN, folder)


@pytest.fixture
def capture(small_town):
    return small_town[0]


@pytest.fixture
def own_capture(capture, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(capture, tmp_path / "my site", ignore=shutil.ignore_patterns("truth"))


@pytest.fixture(scope="session")
def finished(small_town, tmp_path_factory):
    """A two-block run that the real `ns-train` made, and what it printed."""
    folder = tmp_path_factory.mktemp("runs")
    result = run_training("--data", small_town[0], "--blocks", 2, "--max-num-iterations", 400, cwd=folder)
    assert result.returncode == 0, result.stdout
    return Run.open(next(folder.glob("outputs/town/urban-gs/*"))), result.stdout
