import pytest

from nife.workloads.twins import cases, on_gpu

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("pair", on_gpu.PAIRS)
def test_twins_are_counted_and_give_the_same_values(monkeypatch, pair):
    monkeypatch.setattr(cases, "WATCHING", 0.002)
    slow, mended = (cases.twins("gpu", pair, version) for version in ("slow", "mended"))
    mended.check()
    assert slow.bytes == pytest.approx(mended.bytes, rel=0.01) and slow.device_seconds and slow.profile.grids
    if pair == "uncoalesced":  # each of a warp's accesses touches 32 lines, of which 2 are allowed
        assert (slow.profile.uncoalesced, mended.profile.uncoalesced) == (30 * slow.bytes, 0)
