import pytest

from shiftlab.data.catalog import DataCatalog
from tests import mirror


@pytest.fixture
def make_catalog(tmp_path):
    """Make a catalogue of a study in `tmp_path`. Each keyword is an entry of its `datasets`."""

    def make(**datasets):
        return DataCatalog(datasets, root=tmp_path / "root", base=tmp_path)

    return make


@pytest.fixture(scope="module")
def mirror_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror")
    mirror.build(folder)
    return folder
