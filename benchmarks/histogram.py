"""The load test's latency histogram. Locust's statistics round to whole milliseconds, which is most of a budget."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

type HistogramRow = tuple[str, int, int, int]
"""Series, request rate, bucket index and count."""

FAILED_SERIES = "failed"
_BUCKET_WIDTH_MS = 0.01
_RATE_BIN_COUNT = 12
_MIN_SAMPLE_COUNT = 20  # of one series in one rate bin, for its percentiles to be used


class LatencyHistogram:
    """Latency counts by series (such as a request type) and offered rate, compact enough to send to Locust's master."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int, int]] = Counter()

    def add_sample(self, series: str, rate: float, milliseconds: float) -> None:
        self._counts[series, round(rate), math.ceil(round(milliseconds / _BUCKET_WIDTH_MS, 6))] += 1

    def drain_rows(self) -> list[HistogramRow]:
        """Remove and return all counts."""
        counts, self._counts = self._counts, Counter()
        return [(*key, count) for key, count in counts.items()]

    def merge_rows(self, rows: Iterable[HistogramRow]) -> None:
        for series, rate, bucket, count in rows:
            self._counts[series, rate, bucket] += count

    def count_samples(self, series: str, rates: range | None = None) -> int:
        return self._get_buckets(series, rates).total()

    def compute_percentile(self, series: str, percentile: float, rates: range | None = None) -> float:
        """Return the nearest-rank percentile in milliseconds, or NaN if there are no samples."""
        buckets = self._get_buckets(series, rates)
        remaining_count = math.ceil(round(percentile / 100 * buckets.total(), 6))
        for bucket in sorted(buckets):
            remaining_count -= buckets[bucket]
            if remaining_count <= 0:
                return round(bucket * _BUCKET_WIDTH_MS, 2)
        return math.nan

    def find_max_sustained_rate(self, budgets: Mapping[str, float]) -> int:
        """Return the highest measured rate below the first rate bin with a failed request or a p99 over budget."""
        sustained_rate = 0
        for rates in self._get_rate_bins():
            measured = [series for series in budgets if self.count_samples(series, rates) >= _MIN_SAMPLE_COUNT]
            is_over_budget = any(self.compute_percentile(series, 99, rates) > budgets[series] for series in measured)
            if is_over_budget or self.count_samples(FAILED_SERIES, rates):
                break
            if measured:
                sustained_rate = rates[-1]
        return sustained_rate

    def plot_latency(self, budgets: Mapping[str, float], output_path: Path) -> None:
        """Plot p50 and p99 against the offered rate, for each series in `budgets`."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        for (series, budget), color in zip(budgets.items(), ("tab:blue", "tab:orange"), strict=True):
            bins = [rates for rates in self._get_rate_bins() if self.count_samples(series, rates) >= _MIN_SAMPLE_COUNT]
            if not bins:
                continue
            midpoints = [(rates[0] + rates[-1]) / 2 for rates in bins]
            for percentile, style in ((99, "o-"), (50, ".--")):
                latencies = [self.compute_percentile(series, percentile, rates) for rates in bins]
                axes.plot(midpoints, latencies, style, color=color, label=f"{series}, p{percentile}")
            axes.axhline(budget, color=color, linestyle=":", label=f"{series}, budget")
        axes.set(xlabel="Requests per second", ylabel="Latency at the client, ms", yscale="log", xlim=0)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)
        figure.savefig(output_path, dpi=110)

    def _get_rate_bins(self) -> list[range]:
        max_rate = max((rate for _, rate, _ in self._counts), default=0)
        width = max(1, math.ceil(max_rate / _RATE_BIN_COUNT))
        return [range(start, min(start + width, max_rate + 1)) for start in range(1, max_rate + 1, width)]

    def _get_buckets(self, series: str, rates: range | None) -> Counter[int]:
        buckets: Counter[int] = Counter()
        for (row_series, rate, bucket), count in self._counts.items():
            if row_series == series and (rates is None or rate in rates):
                buckets[bucket] += count
        return buckets
