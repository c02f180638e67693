"""Runs a release's detectors on the CPU."""

from collections.abc import Collection, Iterable

import numpy as np

from facejury._utils.parallel import get_cpu_count
from facejury.inference import fork_safety, openvino_backend

_MIN_LARGE_COST = 500_000_000  # multiply-adds, about 10 ms on one core


class DetectorEnsemble:
    """Scores one crop with every detector. Thread-safe.

    There is no batching: on a CPU it is no faster, and without it no crop can affect another's score. Small detectors
    are merged into execution groups that run concurrently, since their layers are too small to parallelize well.
    Each large detector then runs alone, on every core.
    """

    def __init__(self, graphs: Iterable[bytes], face_size: int) -> None:
        models = [openvino_backend.read_model(graph, [1, face_size, face_size, 3]) for graph in graphs]
        cpu_count = get_cpu_count()
        costs = dict(enumerate(map(openvino_backend.estimate_cost, models)))
        small_costs = {index: cost for index, cost in costs.items() if cost < _MIN_LARGE_COST}
        quantized_indices = [index for index in small_costs if openvino_backend.is_quantized(models[index])]
        small_groups = _create_groups(small_costs, quantized_indices, cpu_count)
        large_groups = [[index] for index in costs if index not in small_costs]

        def compile_group(group: list[int], thread_count: int) -> openvino_backend.ov.InferRequest:
            merged_model = openvino_backend.merge_models([models[index] for index in group])
            return openvino_backend.compile_model(merged_model, thread_count)

        self._small_requests = [compile_group(group, max(1, cpu_count // len(small_groups))) for group in small_groups]
        self._large_requests = [compile_group(group, cpu_count) for group in large_groups]
        self._requests = self._small_requests + self._large_requests
        self._input_buffers = [tensor.data for request in self._requests for tensor in request.input_tensors]
        self._output_order = np.argsort([index for group in small_groups + large_groups for index in group])
        self._lock = fork_safety.create_lock()

    def __call__(self, crop: np.ndarray) -> np.ndarray:
        """Return each detector's probability that `crop` is fake, in the order of `graphs`."""
        with self._lock:
            for buffer in self._input_buffers:
                buffer[:] = crop
            openvino_backend.infer_concurrently(self._small_requests)
            for request in self._large_requests:
                request.infer(share_outputs=True)
            scores = np.concatenate([request.get_output_tensor().data[0] for request in self._requests])
        return scores[self._output_order]


def _create_groups(costs: dict[int, int], quantized_indices: Collection[int], cpu_count: int) -> list[list[int]]:
    """Assign detector indices to about `cpu_count` execution groups.

    Each int8 model is a group of its own: OpenVINO can change its scores when it is merged with another model.
    """
    float_costs = {index: cost for index, cost in costs.items() if index not in quantized_indices}
    float_group_count = min(max(1, cpu_count - len(quantized_indices)), len(float_costs))
    return [[index] for index in quantized_indices] + _partition_by_cost(float_costs, float_group_count)


def _partition_by_cost(costs: dict[int, int], group_count: int) -> list[list[int]]:
    """Partition detector indices into `group_count` groups of similar cost, the costliest detector in the first."""
    groups: list[list[int]] = [[] for _ in range(group_count)]
    for index in sorted(costs, key=lambda index: -costs[index]):
        cheapest_group = min(groups, key=lambda group: sum(costs[member] for member in group))
        cheapest_group.append(index)
    return groups
