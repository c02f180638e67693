import sys

import pytest

from facejury.model_config.engines import can_build_engines
from support.helpers import CHECKOUT, run_process


@pytest.mark.skipif(can_build_engines(), reason="needs a machine without TensorRT or a GPU")
def test_missing_gpu_gives_a_failed_report_with_the_cause(tmp_path):
    result = run_process(sys.executable, CHECKOUT / "benchmarks/acceptance_gpu.py", "--report", tmp_path / "report.md")
    title, *lines = (tmp_path / "report.md").read_text().splitlines()
    assert (result.returncode, title.rpartition(": ")[2]) == (1, "FAILED")
    assert any(line.startswith("MissingDependency: Engines need") for line in lines)
