import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator

from facejury.model_config.compiler import RTX_LIBRARY, load_compiler
from facejury.release import Release, generate_probes
from facejury_build.errors import ValidationFailedError
from facejury_build.graphs.fp16 import convert_to_fp16, emulate_fp16
from facejury_build.graphs.reference import compute_reference_scores
from facejury_build.pipeline.validation import validate_graphs
from support.helpers import CHECKOUT

CROPS = np.random.default_rng(0).integers(128, 256, (4, 2, 2, 3), np.uint8)


def create_graph(body):
    """Return a detector in which `body` computes `hidden` from `pixels`, with the constants `gain` and `weight`."""
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        detector (uint8[batch, 2, 2, 3] face) => (float[batch, 1] score)
        <float gain = {{1000}}, float[3, 2] weight = {{0.0011, -0.0023, 0.0037, 0.0005, -0.0041, 0.0029}},
         int64[2] shape = {{-1, 8}}, int64[1] axes = {{1}}, float[3] ones = {{1, 1, 1}}>
        {{
            pixels = Cast<to = 1>(face)
            {body}
            product = MatMul(hidden, weight)
            rows = Reshape(product, shape)
            logit = ReduceMean(rows, axes)
            score = Sigmoid(logit)
        }}""").SerializeToString()


def test_emulation_matches_numpy_in_float16():
    graph = convert_to_fp16(create_graph("large = Add(pixels, gain) square = Tanh(ones) hidden = Mul(large, square)"))
    [expected] = ReferenceEvaluator(graph).run(None, {"face": CROPS})
    np.testing.assert_allclose(compute_reference_scores(emulate_fp16(graph), CROPS), expected[:, 0], atol=1e-6)


def test_activation_that_overflows_fp16_fails_validation():
    graph = create_graph("large = Mul(pixels, gain) positive = Relu(large) hidden = Div(positive, gain)")
    with pytest.raises(ValidationFailedError, match="huge in FP16 differs from its source"):
        validate_graphs("huge", graph, graph, CROPS)


def test_unsupported_operator_fails_validation_by_name():
    pytest.importorskip(RTX_LIBRARY, reason="TensorRT-RTX is installed only on Linux x86-64")
    graph = create_graph("unique = Unique(pixels) top = ReduceMax(unique) hidden = Div(pixels, top)")
    with pytest.raises(ValidationFailedError, match=r"can't parse detector custom\. Unique \(node Unique_\d+\)"):
        validate_graphs("custom", graph, graph, CROPS)


def test_transformer_trunk_has_casts_only_around_layer_normalization():
    body = "root = Relu(pixels) normal = LayerNormalization(root, ones) gate = Sigmoid(normal) hidden = Softmax(gate)"
    nodes = onnx.load_from_string(convert_to_fp16(create_graph(body))).graph.node
    assert [node.op_type for node in nodes] == [
        *("Cast", "Relu", "Cast", "LayerNormalization", "Cast", "Sigmoid", "Softmax", "MatMul"),
        *("Cast", "Reshape", "ReduceMean", "Sigmoid"),
    ]


@pytest.fixture(scope="module")
def dct_graph():
    """A graph whose matrix products must stay in FP32."""
    return Release.open(CHECKOUT / "tests/data/release-format-1").files["dct.onnx"]


def test_lowered_matrix_products_give_the_same_scores(dct_graph):
    crops = generate_probes(onnx.load_from_string(dct_graph).graph.input[0].type.tensor_type.shape.dim[1].dim_value)
    actual, expected = (compute_reference_scores(graph, crops) for graph in (convert_to_fp16(dct_graph), dct_graph))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_fp32_matrix_products_compile_for_the_t4(dct_graph):
    pytest.importorskip(RTX_LIBRARY, reason="TensorRT-RTX is installed only on Linux x86-64")
    assert load_compiler(RTX_LIBRARY).compile_graph(convert_to_fp16(dct_graph)).layer_count > 0
