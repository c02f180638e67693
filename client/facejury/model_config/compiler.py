"""Parses and compiles ONNX graphs through the Python API that TensorRT and TensorRT-RTX share.

As a program, it compiles one graph: `python -m facejury.model_config.compiler LIBRARY GRAPH ENGINE TIMING_CACHE`.
"""

import importlib
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from facejury.errors import FacejuryError
from facejury.protocol import MAX_BATCH

TENSORRT_LIBRARIES = ("tensorrt", "tensorrt_bindings")  # the bindings alone use the libraries in NVIDIA's container
RTX_LIBRARY = "tensorrt_rtx_bindings"  # compiles for the T4's architecture without a GPU; Triton can't load the result
OPTIMAL_BATCH_SIZES = (1, 8)  # one optimization profile for each; Triton selects the nearest for every batch


class CompilationError(FacejuryError):
    """TensorRT rejects a graph."""


class Engine(NamedTuple):
    plan: bytes
    layer_count: int
    """The layers of one profile after fusion, or 0 if the library doesn't log them."""
    timing_cache: bytes


class GraphCompiler:
    """Wraps the TensorRT library with the module name `library`. Use `load_compiler` to create one."""

    def __init__(self, library: str) -> None:
        self._tensorrt = tensorrt = importlib.import_module(library)
        self._is_rtx = library == RTX_LIBRARY
        self._errors: list[str] = []
        self._layer_tables: list[str] = []
        errors, layer_tables = self._errors, self._layer_tables

        class Logger(tensorrt.ILogger):  # type: ignore[name-defined]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(tensorrt.ILogger.Severity.ERROR):
                    errors.append(message)
                elif message.startswith("Layers:"):
                    layer_tables.append(message)

        self._logger = Logger()
        self._builder = tensorrt.Builder(self._logger)

    def parse_graph(self, graph: bytes) -> tuple[Any, Any]:
        """Return the network, and the parser that owns its weights. The error names each unsupported node."""
        tensorrt = self._tensorrt
        network = self._builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = tensorrt.OnnxParser(network, self._logger)
        if not parser.parse(graph):
            errors = map(parser.get_error, range(parser.num_errors))
            raise CompilationError("; ".join(dict.fromkeys(map(_describe_parser_error, errors))))
        return network, parser

    def compile_graph(self, graph: bytes, timing_cache: bytes = b"") -> Engine:
        """Compile `graph` for batch sizes from 1 to `MAX_BATCH`, reusing the kernel timings in `timing_cache`."""
        tensorrt = self._tensorrt
        network, _parser = self.parse_graph(graph)
        config = self._builder.create_builder_config()
        config.clear_flag(tensorrt.BuilderFlag.TF32)  # it would degrade the graph's FP32 layers
        config.profiling_verbosity = tensorrt.ProfilingVerbosity.DETAILED
        timings = config.create_timing_cache(timing_cache)
        config.set_timing_cache(timings, ignore_mismatch=False)
        if self._is_rtx:
            config.num_compute_capabilities = 1
            config.set_compute_capability(tensorrt.ComputeCapability.SM75, 0)
        for optimal_size in OPTIMAL_BATCH_SIZES:
            profile = self._builder.create_optimization_profile()
            for tensor in map(network.get_input, range(network.num_inputs)):
                shapes = ((size, *tuple(tensor.shape)[1:]) for size in (1, optimal_size, MAX_BATCH))
                profile.set_shape(tensor.name, *shapes)
            config.add_optimization_profile(profile)

        self._errors.clear()
        self._layer_tables.clear()
        if (plan := self._builder.build_serialized_network(network, config)) is None:
            raise CompilationError(" ".join(next(iter(self._errors), "it logged no error").split()))
        layer_count = "".join(self._layer_tables).count("LayerType:") // len(OPTIMAL_BATCH_SIZES)
        return Engine(bytes(plan), layer_count, bytes(config.get_timing_cache().serialize()))


@cache
def load_compiler(library: str) -> GraphCompiler:
    """Return the process's one compiler for `library`, which accepts only the first logger that it is given."""
    return GraphCompiler(library)


def _describe_parser_error(error: Any) -> str:
    description = " ".join(error.desc().split())
    if description == "false" or "plugin" in description.lower():  # a failed assertion, or no plugin of that name
        description = "the operator is not supported"
    operator = error.node_operator()
    return f"{operator} (node {error.node_name()}): {description}" if operator else description


def main(library: str, *paths: str) -> int:
    """Write the engine and update the timing cache. Print the layer count, or the cause of a failure."""
    graph_path, engine_path, timing_cache_path = map(Path, paths)
    try:
        engine = load_compiler(library).compile_graph(graph_path.read_bytes(), timing_cache_path.read_bytes())
    except CompilationError as error:
        print(error, file=sys.stderr)
        return 1
    engine_path.write_bytes(engine.plan)
    timing_cache_path.write_bytes(engine.timing_cache)
    print(engine.layer_count)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
