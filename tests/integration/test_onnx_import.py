import numpy as np
import onnx
import pytest

import samples
from facejury_build.graphs.onnx_import import import_onnx
from facejury_build.graphs.reference import compute_reference_scores
from facejury_build.recipe import OnnxConfig
from support.helpers import create_face_crop


@pytest.mark.parametrize("opset", [11, 21])
def test_adapters_apply_configured_preprocessing_and_activation(tmp_path, opset):
    model_text = f"""
        <ir_version: 10, opset_import: ["": {opset}]>
        flatten (float[1, 64, 64, 3] x) => (float[1, 12288] y) {{ y = Flatten(x) }}
    """
    onnx.save(onnx.parser.parse_model(model_text), tmp_path / "flatten.onnx")
    config = OnnxConfig(
        onnx=str(tmp_path / "flatten.onnx"),
        size=64,
        scale=2.0,
        mean=[9.0, 0, 0],
        deviation=[50.0, 1, 1],
        channels="bgr",
        layout="nhwc",
        activation="sigmoid",
        index=0,
        means="real",
    )
    crops = np.stack([create_face_crop(64), np.asarray(samples.load_coffee().resize((64, 64)))])
    top_left_blue = (crops[:, 0, 0, 2] / 2 - 9) / 50
    actual = compute_reference_scores(import_onnx(config, 64, "detectors.flatten"), crops)
    np.testing.assert_allclose(actual, 1 / (1 + np.exp(top_left_blue)), atol=1e-5)
