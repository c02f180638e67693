"""Interleaved timing of several functions."""

import time
from collections.abc import Callable, Mapping

import numpy as np
from rich.console import Console

from facejury._utils.console import create_table, track_progress

type Candidates = Mapping[str, Callable[[], object]]

PERCENTILES = (50, 95, 99)
PERCENTILE_HEADERS = tuple(f"p{percentile} ms" for percentile in PERCENTILES)
_COOLDOWN_SECONDS = 0.3  # thread pools spin after their work, and would slow the next candidate
_MIN_CALLS_PER_ROUND = 3


def benchmark_interleaved(candidates: Candidates, seconds: float, round_count: int = 4) -> dict[str, np.ndarray]:
    """Time each candidate for `seconds` in total, and return the milliseconds of every call.

    Candidates alternate over `round_count` rounds, so that drift in the machine's speed affects them equally.
    """
    latencies: dict[str, list[float]] = {name: [] for name in candidates}
    schedule = [*candidates.items()] * round_count
    for name, function in track_progress(schedule, "Timing", len(schedule)):
        time.sleep(_COOLDOWN_SECONDS)
        function()  # warm-up
        deadline, min_count = time.perf_counter() + seconds / round_count, len(latencies[name]) + _MIN_CALLS_PER_ROUND
        while time.perf_counter() < deadline or len(latencies[name]) < min_count:
            latencies[name].append(time_call(function))
    return {name: np.array(values) for name, values in latencies.items()}


def time_call(function: Callable[[], object]) -> float:
    """Return the duration of one call, in milliseconds."""
    start_time = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start_time)


def print_timings(title: str, latencies: Mapping[str, np.ndarray]) -> None:
    numeric_headers = ("Calls", *PERCENTILE_HEADERS)
    table = create_table(title, *numeric_headers, numeric_columns=numeric_headers)
    for name, values in latencies.items():
        table.add_row(name, f"{len(values):,}", *(f"{value:,.2f}" for value in np.percentile(values, PERCENTILES)))
    Console().print(table, "")
