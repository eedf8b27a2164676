import pytest

from benchmarks.harness import Skipped, data_folder
from undergraph.parallel import blas_threads


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """The test workers already fill the cores."""
    with blas_threads(1):
        yield


@pytest.fixture
def public_data():
    """A function from a data set's name to its folder. It skips the test when the folder is absent."""

    def folder(name):
        try:
            return data_folder(name)
        except Skipped as reason:
            pytest.skip(str(reason))

    return folder
