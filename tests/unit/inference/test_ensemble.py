import numpy as np
import pytest

from facejury.inference import ensemble, openvino_backend
from facejury.inference.openvino_backend import opset13, ov
from facejury.release import Release, generate_probes
from support.helpers import CHECKOUT


@pytest.mark.parametrize(("weight_shape", "transpose_b"), [((5, 7), False), ((7, 5), True)])
def test_matrix_product_costs_its_multiply_adds(weight_shape, transpose_b):
    rows = opset13.parameter([1, 3, 5], np.float32)
    product = opset13.matmul(rows, np.ones(weight_shape, np.float32), False, transpose_b)
    assert openvino_backend.estimate_cost(ov.Model([product], [rows])) == 1 + 3 * 5 * 7


def test_convolution_costs_its_multiply_adds():
    image = opset13.parameter([1, 2, 8, 8], np.float32)
    features = opset13.convolution(image, np.ones((4, 2, 3, 3), np.float32), [1, 1], [0, 0], [0, 0], [1, 1])
    assert openvino_backend.estimate_cost(ov.Model([features], [image])) == 1 + (4 * 6 * 6) * (2 * 3 * 3)


def test_large_detector_gets_every_core_and_keeps_its_position(monkeypatch):
    release = Release.open(CHECKOUT / "tests/data/release-format-1")
    manifest, compile_model, thread_counts = release.manifest, openvino_backend.compile_model, []
    large_graph, small_graph = release.files["meso.onnx"], release.files["dct.onnx"]
    graphs, [crop] = [small_graph, large_graph, small_graph], generate_probes(manifest.face_size, 1)
    expected = ensemble.DetectorEnsemble(graphs, manifest.face_size)(crop)

    def record_thread_count(model, thread_count):
        thread_counts.append(thread_count)
        return compile_model(model, thread_count)

    large_cost = openvino_backend.estimate_cost(openvino_backend.read_model(large_graph, [1, *crop.shape]))
    monkeypatch.setattr(ensemble, "_MIN_LARGE_COST", large_cost)
    monkeypatch.setattr(ensemble, "get_cpu_count", lambda: 4)
    monkeypatch.setattr(openvino_backend, "compile_model", record_thread_count)
    np.testing.assert_allclose(ensemble.DetectorEnsemble(graphs, manifest.face_size)(crop), expected, atol=1e-5)
    assert thread_counts == [2, 2, 4]
