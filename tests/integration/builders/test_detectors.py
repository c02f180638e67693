"""Training and export of every registered network, and agreement with stored and upstream weights."""

import csv

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import samples
from facejury.inference.ensemble import DetectorEnsemble
from facejury.release import Release, generate_probes
from facejury_build.detectors import NETWORKS
from facejury_build.detectors.pretrained import download_weights
from facejury_build.graphs.export import export_detector, load_weights, round_weights_to_fp16
from facejury_build.graphs.fp16 import convert_to_fp16
from facejury_build.graphs.reference import compute_reference_scores
from facejury_build.jurors import load_detector
from support.helpers import CHECKOUT, create_face_crop
from support.small_networks import create_small_detector

FACE_SIZE = 64
IS_FAKE = torch.arange(16) >= 8
# Marked as supported in onnx-tensorrt's docs/operators.md.
TENSORRT_OPERATORS = {
    *("Abs", "Add", "AveragePool", "BatchNormalization", "Cast", "Concat", "Constant", "Conv", "Div", "Gather", "Gemm"),
    *("LeakyRelu", "Log", "MatMul", "MaxPool", "Mul", "Neg", "ReduceMean", "ReduceSum", "Relu", "Reshape", "Resize"),
    *("Shape", "Sigmoid", "Slice", "Squeeze", "Sub", "Transpose"),
    *(
        "Erf",
        "Expand",
        "ReduceLogSumExp",
        "Split",
        "HardSigmoid",
        "HardSwish",
        "LayerNormalization",
        "Softmax",
        "Unsqueeze",
    ),
}


def generate_batch(face, seed):
    """Return noisy copies of `face`, with horizontal stripes on those that `IS_FAKE` marks."""
    crops = face * 0.6 + np.random.default_rng(seed).normal(30, 8, (len(IS_FAKE), *face.shape))
    crops[IS_FAKE.numpy(), ::4] += 60
    crops[IS_FAKE.numpy(), 1::4] += 60
    return crops.clip(0, 255).astype(np.uint8)


def score_crops(detector, crops):
    with torch.inference_mode():
        return detector(torch.from_numpy(crops)).numpy()


@pytest.fixture(scope="module")
def face():
    return create_face_crop(FACE_SIZE)


@pytest.fixture(scope="module")
def crops(face):
    return generate_batch(face, seed=99)


@pytest.fixture(scope="module", params=NETWORKS)
def network(request):
    return request.param


@pytest.fixture(scope="module")
def detector(network, face):
    """A small detector, trained to detect the stripes of `generate_batch`."""
    detector = create_small_detector(network)
    optimizer = torch.optim.Adam(detector.parameters(), 3e-3)
    for step in range(60):
        optimizer.zero_grad()
        detector.compute_loss(torch.from_numpy(generate_batch(face, step)), IS_FAKE.long()).backward()
        optimizer.step()
    round_weights_to_fp16(detector.eval())
    return detector


@pytest.fixture(scope="module")
def scores(detector, crops):
    return score_crops(detector, crops)


@pytest.fixture(scope="module")
def graph(detector):
    return export_detector(detector, FACE_SIZE)


@pytest.fixture(scope="module")
def fp16_graph(graph):
    return convert_to_fp16(graph)


def test_detector_returns_one_probability_for_each_crop(scores):
    assert scores.shape == (len(IS_FAKE), 1)
    assert 0 <= scores.min() <= scores.max() <= 1


def test_trained_detector_scores_fakes_above_real_faces(scores):
    assert scores[~IS_FAKE.numpy()].max() < scores[IS_FAKE.numpy()].min()


def test_score_is_independent_of_the_batch(detector, crops, scores):
    np.testing.assert_allclose([score_crops(detector, crop[None])[0] for crop in crops], scores, atol=1e-5)


def test_onnx_runtime_matches_pytorch(graph, crops, scores):
    np.testing.assert_allclose(compute_reference_scores(graph, crops), scores[:, 0], atol=1e-4)


def test_openvino_matches_pytorch(graph, crops, scores):
    np.testing.assert_allclose(list(map(DetectorEnsemble([graph], FACE_SIZE), crops)), scores, atol=1e-4)


def test_fp16_graph_approximates_pytorch(fp16_graph, crops, scores):
    np.testing.assert_allclose(compute_reference_scores(fp16_graph, crops), scores[:, 0], atol=5e-3)


def test_exported_weights_load_without_loss(network, graph, crops, scores):
    reloaded = load_weights(create_small_detector(network, seed=1), graph)
    np.testing.assert_array_equal(score_crops(reloaded, crops), scores)


def test_graphs_use_only_what_tensorrt_supports(graph, fp16_graph):
    for model in map(onnx.load_from_string, (graph, fp16_graph)):
        onnx.checker.check_model(model, full_check=True)
        assert {node.op_type for node in model.graph.node} <= TENSORRT_OPERATORS
        assert {node.op_type for node in model.graph.node if "face" in node.input} <= {"Cast", "Shape"}


def list_fp16_output_types(network):
    """Return the operator and the output element type of each node in the network's FP16 graph."""
    fp16_graph = convert_to_fp16(export_detector(create_small_detector(network), FACE_SIZE))
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(fp16_graph)).graph
    element_types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
    return [(node.op_type, element_types[node.output[0]]) for node in graph.node]


def test_fp16_conversion_keeps_the_inputs_of_a_logarithm_in_fp32():
    assert onnx.TensorProto.FLOAT16 not in {element_type for _, element_type in list_fp16_output_types("dct")}


def test_fp16_conversion_converts_convolutions_but_not_the_final_sigmoid():
    actual = {output for output in list_fp16_output_types("cnnf") if output[0] in ("Conv", "Sigmoid")}
    assert actual == {("Conv", onnx.TensorProto.FLOAT16), ("Sigmoid", onnx.TensorProto.FLOAT)}


def test_packaged_weights_give_the_same_scores_in_pytorch(release):
    crops = np.stack([create_face_crop(), *generate_probes(128)])
    for name, spec in release.manifest.detectors.items():
        expected = compute_reference_scores(release.files[spec.graph], crops)
        np.testing.assert_allclose(score_crops(load_detector(release, name), crops)[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "checkpoint", "column", "size", "resampling"),
    [
        ("mesonet", "mesonet/Meso4_DF.h5", "meso4_df", 256, Image.Resampling.NEAREST),
        ("dolos", "dolos/patches_setup_b.pt", "dolos", 299, Image.Resampling.LANCZOS),
    ],
)
def test_upstream_checkpoint_gives_the_reference_scores(shared, name, checkpoint, column, size, resampling):
    detector = NETWORKS[name]().eval()
    detector.load_upstream_checkpoint(shared / "checkpoints" / checkpoint)
    for row in csv.DictReader((shared / "reference/reference_scores.csv").read_text().splitlines()):
        crop = np.array(Image.open(shared / "corpus" / row["path"]).convert("RGB").resize((size, size), resampling))
        assert score_crops(detector, crop[None]).item() == pytest.approx(float(row[column]), abs=1e-4)


def test_cnnf_loads_a_checkpoint_in_the_upstream_format(tmp_path):
    """The upstream checkpoint is a ResNet-50 with torchvision's names, so one ImageNet class substitutes for it."""
    try:
        weights = download_weights("resnet50.a1_in1k")
    except OSError:
        pytest.skip("needs timm/resnet50.a1_in1k from Hugging Face")
    espresso_head = {name: weights[name][967:968] for name in ("fc.weight", "fc.bias")}
    torch.save({"model": weights | espresso_head, "total_steps": 1}, tmp_path / "blur_jpg_prob0.5.pth")
    detector = NETWORKS["cnnf"]().eval()

    detector.load_upstream_checkpoint(tmp_path / "blur_jpg_prob0.5.pth")

    images = np.stack([image.resize((256, 256)) for image in (samples.load_coffee(), samples.load_astronaut())])
    coffee_score, astronaut_score = score_crops(detector, images)[:, 0]
    assert coffee_score > 0.5 > 0.01 > astronaut_score


@pytest.mark.parametrize("cpu_count", [1, 2])
def test_ensemble_scores_match_single_detector_scores(monkeypatch, cpu_count):
    monkeypatch.setattr("facejury.inference.ensemble.get_cpu_count", lambda: cpu_count)
    release = Release.open(CHECKOUT / "tests/data/release-format-1")
    graphs = [release.files[spec.cpu_graph] for spec in release.manifest.detectors.values()]
    probes = generate_probes(64)
    expected = np.column_stack([compute_reference_scores(graph, probes) for graph in graphs])
    np.testing.assert_allclose(list(map(DetectorEnsemble(graphs, 64), probes)), expected, atol=5e-3)
