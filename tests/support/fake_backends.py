"""Python models that replace Triton's TensorRT and FIL backends, which need a GPU.

This file becomes a model's `model.py`, so it can import only what the worker environment has.
"""

import json
import stat
import time
from pathlib import Path

import treelite
import triton_python_backend_utils as triton

from facejury.inference.openvino_backend import compile_model, ov


class _FakeBackend:
    def initialize(self, arguments):
        self.config = config = json.loads(arguments["model_config"])
        self.input_names = [tensor["name"] for tensor in config["input"]]
        [self.output_name] = [tensor["name"] for tensor in config["output"]]
        self.load(Path(arguments["model_repository"], "1"))

    def execute(self, requests):
        responses = []
        for request in requests:
            inputs = {name: triton.get_input_tensor_by_name(request, name).as_numpy() for name in self.input_names}
            responses.append(triton.InferenceResponse([triton.Tensor(self.output_name, self.run(inputs))]))
        return responses


class FakeTensorRt(_FakeBackend):
    """Runs the ONNX graph that TensorRT would compile, with the tensor names in the config."""

    def load(self, version_directory):
        model = ov.Core().read_model((version_directory / "model.onnx").read_bytes())
        self.infer_request = compile_model(model, thread_count=1)

    def run(self, inputs):
        return self.infer_request.infer(inputs)[self.output_name]


class FakeFil(_FakeBackend):
    """Follows fil_backend's `shared_state.h` and `model.h`, and rapids-triton's `shared_state.hpp`."""

    def load(self, version_directory):
        parameters = {key: value["string_value"] for key, value in self.config["parameters"].items()}
        assert (parameters["model_type"], parameters["is_classifier"]) == ("treelite_checkpoint", "false")
        checkpoint = version_directory / "checkpoint.tl"
        assert checkpoint.stat().st_mode & stat.S_IWUSR  # FIL opens it for writing, which root could do regardless
        with checkpoint.open("r+b") as file:
            self.forest = treelite.Model.deserialize_bytes(file.read())
        [output] = self.config["output"]
        shape = output["reshape"]["shape"] if "reshape" in output else output["dims"]
        shape = shape if shape[0] == -1 else [-1, *shape]
        self.output_shape = [size for size in shape if size != 1]  # FIL sets `squeeze_output`

    def run(self, inputs):
        scores = treelite.gtil.predict(self.forest, inputs["input__0"], nthread=1)
        return scores.reshape(self.output_shape).astype("float32")


class FakeStaleTensorRt(FakeTensorRt):
    """Returns the first request's output for every request of a batch."""

    def execute(self, requests):
        time.sleep(0.02)  # lets the next requests form a batch
        return super().execute(requests[:1] * len(requests))
