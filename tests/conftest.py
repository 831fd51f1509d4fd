from pathlib import Path

import pytest
from hypothesis import settings

LONGEST = {"test_dvc", "test_paper_scale", "test_adopt", "test_example", "test_slurm"}

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Reference traces and research-only images, kept beside the checkout and never shipped."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the reference material in ../shared")
    return folder


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the workers end together."""
    items.sort(key=lambda item: item.path.stem not in LONGEST)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True, scope="session")
def _away_from_the_users_files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHIFTLAB_DATA", str(tmp_path_factory.mktemp("downloads")))
        patch.delenv("SHIFTLAB_STORE", raising=False)
        patch.delenv("SHIFTLAB_RECOMPUTE", raising=False)
        yield
