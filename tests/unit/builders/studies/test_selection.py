from types import SimpleNamespace

from facejury_build.studies import selection
from facejury_build.studies.selection import Measurement

MEASUREMENTS = {
    (0,): Measurement(latency_ms=2, error=10),
    (1,): Measurement(latency_ms=1, error=20),
    (2,): Measurement(latency_ms=3, error=15),  # slower and less accurate than (0,)
    (0, 1): Measurement(latency_ms=4, error=10),  # slower than (0,), and equally accurate
    (0, 2): Measurement(latency_ms=6, error=5),
    (1, 2): Measurement(latency_ms=5, error=12),  # dominated by (0,), which is not its neighbor in latency
    (0, 1, 2): Measurement(latency_ms=7, error=6),
}


def test_table_lists_only_the_pareto_front_by_ascending_latency(monkeypatch, tmp_path):
    monkeypatch.setattr(selection, "measure_subset", lambda context, subset: MEASUREMENTS[subset])
    context = SimpleNamespace(detector_names=["a", "b", "c"], output_directory=tmp_path)

    results = selection.run_study(context)

    assert list(results.items()) == [
        ("b", {"ms": 1, "AUC": 80}),
        ("a", {"ms": 2, "AUC": 90}),
        ("a + c", {"ms": 6, "AUC": 95}),
    ]
