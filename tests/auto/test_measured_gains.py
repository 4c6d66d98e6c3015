"""What the stats say of a choice, on a fake GPU whose launches take the times set here."""

import pytest
from fake_cuda import time_loads, without_overlap
from stats_schema import checked

import proteus_py as pj


@pj.kernel(specialize="count")
def fill(count, out):
    out[pj.grid(1)] = count


@pytest.mark.own_process
def test_gains_losses_and_reasons_follow_from_the_times(fake_driver, monkeypatch, tmp_path):
    pj.configure(cache_dir=tmp_path / "own")
    without_overlap(fake_driver.library)
    times = {None: 6, 3: 3, 4: 9}
    time_loads(fake_driver.library, monkeypatch, lambda code: times[code.constants.get("count")])
    out = pj.device_array(64)
    for count in [3] * 200 + [4] * 200:
        fill[2, 32](count, out)
        pj.wait()
    stats = pj.stats()
    checked(stats.to_dict())
    kernel = stats.kernels["fill"]
    by_count = {each.constants.get("count"): each for each in kernel.specializations}
    generic, faster, slower = by_count[None], by_count["3"], by_count["4"]
    assert (faster.seconds, faster.generic_seconds) == pytest.approx((3e-6, 6e-6))
    assert faster.generic_key == slower.generic_key == generic.key
    assert faster.saved_seconds + faster.compile_seconds == pytest.approx(faster.launches * 3e-6)
    gain = (faster.launches - slower.launches) * 3e-6
    assert stats.saved_seconds + stats.compile_seconds == pytest.approx(gain)
    assert [choice.outcomes for choice in kernel.choices] == [
        {"generic": "slower", "folded": "winner"},
        {"generic": "winner", "folded": "slower"},
    ]
    assert sum(kernel.fallback_reasons.values()) == generic.launches
    assert kernel.fallback_reasons["lost"] > 150 and "measuring" in kernel.fallback_reasons
    assert [event.text for event in stats.events if event.kind == "settled"] == [
        "folded for count=3: it takes 50% of the generic kernel's time",
        "generic for count=4: no specialized code has proved faster; the best, `folded`, takes "
        "150% of the generic kernel's time",
    ]
