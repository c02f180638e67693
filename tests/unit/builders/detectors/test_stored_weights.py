"""Weights in the form that facejury 0.1 exported must load, and give the logits that they gave in that version."""

import math
import zlib

import numpy as np
import onnx
import pytest
import torch

from facejury_build.detectors import NETWORKS
from facejury_build.graphs.export import load_weights

# Network, options, and the mean logit of each crop under facejury 0.1.0. Do not regenerate these with newer code.
CASES = [
    ("cnnf", {"depth": 18, "stages": 4}, [22.24837, 4.37154]),
    ("cnnf", {"depth": 50, "stages": 2}, [-85.82761, -57.78035]),
    ("dct", {"size": 16}, [-2.78691, -5.63669]),
    ("dolos", {"size": 48, "width": 4}, [9.54965, 5.52211]),
    ("gramnet", {"stages": 2, "width": 4}, [-788.49951, -92.65412]),
    ("mesonet", {"size": 32}, [-2.08147, -1.78292]),
    ("mobile", {"design": "efficientnet", "stages": 6}, [-0.02106, -0.03657]),
    ("mobile", {"design": "mobilenet", "stages": 6}, [-634.51251, -116.36008]),
    ("ocfakedect", {"size": 32, "width": 4}, [-1.22251, -0.56725]),
    ("vit", {"depth": 2, "patches": 4}, [-1.31524, -1.05033]),
]
STORED_VIT_NAMES = {
    "attn.qkv": "qkv",
    "attn.proj": "mix",
    "mlp.fc1": "widen",
    "mlp.fc2": "narrow",
    "ls1.gamma": "gain1",
    "ls2.gamma": "gain2",
}


def get_stored_name(name):
    for current, stored in STORED_VIT_NAMES.items():
        name = name.replace(current, stored)
    return name


def generate_weight(name, shape):
    """Return values seeded by `name`, so that a change of any name or shape changes the logits."""
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype(np.float32)
    if len(shape) > 1:
        return values * math.sqrt(6.5 / math.prod(shape[1:]))
    return 0.1 * values if name.endswith(("bias", "running_mean")) else 1 + 0.3 * values


def generate_stored_graph(detector):
    shapes = {get_stored_name(name): tensor.shape for name, tensor in detector.state_dict().items() if tensor.ndim}
    tensors = [onnx.numpy_helper.from_array(generate_weight(name, shape), name) for name, shape in shapes.items()]
    return onnx.helper.make_model(onnx.helper.make_graph([], "weights", [], [], tensors)).SerializeToString()


def generate_crops():
    noise = np.random.RandomState(0).randint(0, 256, (64, 64, 3), dtype=np.uint8)
    return torch.from_numpy(np.stack([noise, np.sort(noise, axis=0)]))


@pytest.mark.parametrize(("network", "options", "expected_logits"), CASES)
def test_stored_weights_give_the_original_logits(network, options, expected_logits):
    detector = NETWORKS[network](**options)
    load_weights(detector, generate_stored_graph(detector))
    with torch.inference_mode():
        actual_logits = detector.compute_logits(generate_crops()).mean(dim=1)
    np.testing.assert_allclose(actual_logits, expected_logits, rtol=1e-3, atol=1e-4)
