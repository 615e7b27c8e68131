import pytest

import roofline
from roofline.device import plans


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def dev(request):
    with roofline.device.open(request.param) as device:
        yield device


@pytest.fixture(scope="module", params=["default", "interpreted", "compiled", "one by one"])
def way(request, dev):
    """Each way to run a graph, whatever its size and history. Within a record there is no bytecode."""
    if request.param == "default":
        yield
        return
    if (dev.kind, request.param) == ("gpu", "interpreted"):
        pytest.skip("a GPU has no interpreter")
    kernel = plans.Plan.kernel
    with pytest.MonkeyPatch.context() as patch, dev.record():
        if request.param == "one by one":
            patch.setattr(plans.Plan, "kernel", lambda plan: kernel(plan) if len(plan._rules) < 2 else None)
        if dev.kind == "cpu" or request.param == "compiled":
            patch.setattr(plans.Plan, "_is_due", lambda plan: request.param == "compiled" or not plan._rules)
        plans.plan_of.cache_clear()
        yield
    plans.plan_of.cache_clear()
