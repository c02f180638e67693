"""Helpers shared by the tests."""

import contextlib
import http.client
import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tritonclient.grpc as triton
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import samples
from facejury import FacejuryError, Verdict
from facejury.model_config.repository import Repository
from facejury.release import Release

CHECKOUT = Path(__file__).parents[2]
FACEJURY = str(Path(sys.executable).with_name("facejury"))


def run_process(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)


def create_face_crop(size=128):
    return np.asarray(samples.load_astronaut().crop((166, 62, 282, 178)).resize((size, size), Image.Resampling.BICUBIC))


def infer_batch(address, payloads):
    """Send an array of crops or a list of photos in one request, using NVIDIA's client instead of facejury's."""
    if isinstance(payloads, np.ndarray):
        model, tensor, batch = "facejury_face", triton.InferInput("face", payloads.shape, "UINT8"), payloads
    else:
        batch = np.array([[photo] for photo in payloads], dtype=object)
        model, tensor = "facejury", triton.InferInput("photo", batch.shape, "BYTES")
    tensor.set_data_from_numpy(batch)
    with triton.InferenceServerClient(address) as client:
        output = client.infer(model, [tensor], client_timeout=60).as_numpy("verdict")
    return [Verdict.from_json(text) for [text] in output]


def assert_same_verdict(actual, expected):
    """Assert that two verdicts are equal, apart from floating-point error in the scores."""
    assert (actual.sha256, actual.release, actual.face) == (expected.sha256, expected.release, expected.face)
    assert list(actual.detectors) == list(expected.detectors)
    if expected.score is not None:
        np.testing.assert_allclose(actual.score, expected.score, atol=1e-4)
        np.testing.assert_allclose([*actual.detectors.values()], [*expected.detectors.values()], atol=1e-4)
    assert (actual.decision, actual.reasons) == (expected.decision, expected.reasons)


def compute_iou(first, second):
    """Return the intersection over union of two (x, y, width, height) boxes."""
    width = min(first[0] + first[2], second[0] + second[2]) - max(first[0], second[0])
    height = min(first[1] + first[3], second[1] + second[3]) - max(first[1], second[1])
    intersection = max(0, width) * max(0, height)
    return intersection / (first[2] * first[3] + second[2] * second[3] - intersection)


def http_get(address, path):
    """Return the status and the body."""
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def read_metric(server, name, **labels):
    """Return the sum of the samples of metric `name` that have `labels`."""
    families = text_string_to_metric_families(http_get(server.metrics_address, "/metrics")[1])
    metric_samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in metric_samples if labels.items() <= sample.labels.items())


def wait_until(condition, timeout=60):
    """Poll `condition`. `timeout` only prevents a hang; benchmarks/resilience.py measures recovery times."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.1)


def capture_result(function, *arguments):
    """Return the result of the call, or the `FacejuryError` that it raises."""
    try:
        return function(*arguments)
    except FacejuryError as error:
        return error


def open_served_models():
    """Return the models for server tests: the TensorRT repository in the GPU image, or else the default release."""
    return Repository.open(Path("/models")) if Path("/opt/tritonserver").exists() else Release.open()


@contextlib.contextmanager
def run_serve_command(*arguments, **options):
    """Run `facejury serve`. Once it is ready, yield the process, its output, and its gRPC and metrics addresses."""
    command = [FACEJURY, "serve", "--grpc-port", "0", "--metrics-port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            output = ""
            while "Ready" not in output and (line := process.stdout.readline()):
                output += line
            metrics_address = re.search("http://(.*)/metrics", output)[1]
            yield SimpleNamespace(
                process=process, output=output, address=output.split()[-1], metrics_address=metrics_address
            )
        finally:
            process.terminate()
