import pytest

from tests.refresh.nights import Nights


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path / "store")
