"""The `cpu` target on a real Triton."""

import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import psutil
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc

from facejury import Unavailable, limits
from facejury.release import generate_probes
from facejury.server.launcher import serve
from facejury.transports.grpc import open_channel
from support.helpers import FACEJURY, assert_same_verdict, create_face_crop, http_get, infer_batch, run_process


def test_served_verdicts_equal_local_verdicts(remote, local, photos):
    for photo in (*photos, bytes(limits.MAX_BYTES + 5)):
        assert_same_verdict(remote.check(photo), local.check(photo))


def test_batched_photo_verdicts_equal_local_verdicts(server, local, photos):
    for actual, photo in zip(infer_batch(server.address, photos), photos, strict=True):
        assert_same_verdict(actual, local.check(photo))


def test_batched_crop_verdicts_equal_local_verdicts(server, local):
    crops = np.stack([create_face_crop(), np.zeros_like(create_face_crop()), *generate_probes(128)])
    for actual, crop in zip(infer_batch(server.address, crops), crops, strict=True):
        assert_same_verdict(actual, local.check_face(crop))


def test_dynamic_batching_preserves_verdicts(server, remote, local, photos):
    def read_counters():
        with triton.InferenceServerClient(server.address) as client:
            statistics = client.get_inference_statistics("facejury").model_stats[0]
        return np.array([statistics.inference_count, statistics.execution_count])

    before = read_counters()
    with ThreadPoolExecutor(16) as executor:
        verdicts = list(executor.map(remote.check, photos * 4))
    request_count, batch_count = read_counters() - before
    assert batch_count < request_count
    for actual, expected in zip(verdicts, [*map(local.check, photos)] * 4, strict=True):
        assert_same_verdict(actual, expected)


def test_server_listens_only_on_loopback(server):
    connections = psutil.Process(server.supervisor.process.pid).net_connections()
    addresses = [connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN]
    assert [address.removeprefix("::ffff:") for address in addresses] == ["127.0.0.1"] * 2
    assert server.metrics_address.startswith("127.0.0.1:")


def test_metrics_include_triton_metrics(server):
    assert "nv_inference_count" in http_get(server.metrics_address, "/metrics")[1]


def test_health_command_reports_the_active_release(server, release):
    result = run_process(FACEJURY, "health", "--server", server.address, "--timeout", 60)
    assert result.returncode == 0
    assert release.manifest.name in result.stdout


@pytest.mark.parametrize(
    ("method_name", "arguments"),
    [
        ("unload_model", ["facejury"]),
        ("get_system_shared_memory_status", []),
        ("get_trace_settings", []),
        ("get_log_settings", []),
    ],
)
def test_triton_control_apis_are_restricted(server, method_name, arguments):
    with (
        triton.InferenceServerClient(server.address) as client,
        pytest.raises(triton.InferenceServerException, match="restricted"),
    ):
        getattr(client, method_name)(*arguments)


def test_startup_fails_if_reference_scores_are_not_reproduced(irreproducible_release):
    with pytest.raises(Unavailable, match=r"^Release .* \w+ is off by 0\.5.*\.$"), serve(irreproducible_release):
        pass


@pytest.mark.parametrize(
    ("model_name", "data_type", "shape", "content"),
    [
        ("facejury_face", "UINT8", [1, 7, 7, 3], bytes(147)),
        ("facejury_face", "FP32", [1, 7, 7, 3], bytes(588)),
        ("facejury", "BYTES", [1, 2], bytes(8)),
        ("facejury", "BYTES", [0, 1], b""),
        ("facejury", "BYTES", [33, 1], bytes(132)),
        ("facejury", "BYTES", [1, 1], b"\xff\xff\0\0 is not that long"),
        ("facejury", "UINT8", [1, 1], b"\0"),
    ],
    ids=["crop size", "crop type", "two columns", "empty batch", "oversized batch", "length prefix", "photo type"],
)
def test_malformed_request_fails_without_leaking_paths(server, remote, selfie, model_name, data_type, shape, content):
    tensor = {"name": "photo" if model_name == "facejury" else "face", "datatype": data_type, "shape": shape}
    request = service_pb2.ModelInferRequest(model_name=model_name, inputs=[tensor], raw_input_contents=[content])
    with open_channel(server.address) as channel, pytest.raises(grpc.RpcError) as error:
        service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request, timeout=60)
    assert not re.search(r"/|Traceback", error.value.details())
    assert remote.check(selfie).score is not None
    assert server.supervisor.restart_count == 0
