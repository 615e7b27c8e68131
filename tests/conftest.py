import pytest
from hypothesis import settings

from roofline.hardware.gpu import missing

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := missing()):
        pytest.skip(reason)
