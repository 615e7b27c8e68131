import pytest

import roofline


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def dev(request):
    with roofline.device.open(request.param) as device:
        yield device
