import time

import pytest

from roofline.choices import fastest
from roofline.hardware.cpu import cpu


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def choose(cache, monkeypatch):
    """Chooses among candidates that take the given seconds of a pretended clock, and says which were prepared."""
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def choose(key="kernel", **seconds):
        prepared = []

        def candidate(name):
            prepared.append(name)
            return lambda: now.__setitem__(0, now[0] + seconds[name])

        return fastest(key, {name: lambda name=name: candidate(name) for name in seconds}, cpu()), prepared

    return choose


def test_the_fastest_is_remembered_for_its_key_and_rivals(choose):
    assert choose(a=0.02, b=0.01) == ("b", ["a", "b"])
    assert choose(a=0.01, b=0.02) == ("b", [])
    assert choose("other", a=0.01, b=0.02) == ("a", ["a", "b"])
    assert choose(a=0.02, b=0.03, c=0.01)[0] == "c"


def test_the_first_stays_unless_it_is_clearly_beaten(choose):
    assert choose(a=0.01, b=0.00995)[0] == "a"
    assert choose(alone=1) == ("alone", [])


def test_a_damaged_entry_is_searched_again(choose, cache):
    choose(a=0.02, b=0.01)
    [entry] = (cache / "roofline" / "choices").iterdir()
    entry.write_bytes(b"\xff\x00")
    assert choose(a=0.02, b=0.01) == ("b", ["a", "b"])
    assert choose(a=0.02, b=0.01) == ("b", [])


def test_a_cache_that_cannot_be_written_is_no_error(choose, cache):
    (cache / "roofline").touch()
    assert choose(a=0.02, b=0.01)[0] == "b"
