import pytest

from tvdeploy.benchmark import timing


class FakeClock:
    """Replaces the `time` module."""

    def __init__(self):
        self.seconds = 0.0

    def perf_counter(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds


def test_time_candidates_reports_median_throughput_and_speedup(monkeypatch):
    clock = FakeClock()
    monkeypatch.setattr(timing, "time", clock)
    candidates = {"slow": lambda: clock.sleep(0.04), "fast": lambda: clock.sleep(0.01)}
    result = timing.time_candidates("", candidates, ["slow"], item_count=5, unit="rows")["fast"]
    assert result.median_ms == pytest.approx(10)
    assert result.per_second == pytest.approx(500)
    assert result.speedup == pytest.approx({"slow": 4})
