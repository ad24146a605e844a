import pytest
from ros_probe import private_network
from ros_ride import ride_frames


@pytest.fixture(scope="module")
def network():
    with private_network():
        yield


@pytest.fixture(scope="session")
def frames():
    return list(ride_frames())
