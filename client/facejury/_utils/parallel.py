"""Thread-parallel mapping that preserves order and bounds memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_MAX_THREAD_COUNT = 8  # each thread may hold a decoded photo in memory


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_pending_per_thread: int = 8
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, computing ahead in a thread pool and reading `items` lazily."""
    thread_count = min(get_cpu_count(), _MAX_THREAD_COUNT)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        try:
            for item in items:
                pending.append(executor.submit(function, item))
                if len(pending) > max_pending_per_thread * thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            executor.shutdown(cancel_futures=True)
