import pytest

from bcd_spark.generate.labelled import labelled
from bcd_spark.generate.settings import LabelledSettings


@pytest.fixture(scope="session")
def world():
    """Generated edges, labels, features and truth, in three classes that attract their own."""
    return labelled(LabelledSettings(nodes=600, edges=2000, classes=3, known=0.15, mixing=0.3))


@pytest.fixture(scope="session")
def plain_world(world):
    return {name: table for name, table in world.items() if name != "features"}


@pytest.fixture(params=["relational", "iterative", "belief", "auto"])
def method(request):
    return request.param
