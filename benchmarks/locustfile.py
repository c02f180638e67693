"""Load-test a facejury server over gRPC, and fail if it exceeds a latency budget.

Each Locust user is one gateway that sends `--rate` requests per second in an open loop: it does not wait for
responses, so a slow server can't hide its queue by slowing its callers down.
"""

import itertools
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gevent
import gevent.pool
import grpc.experimental.gevent
from locust import User, events, task
from locust.runners import WorkerRunner
from rich.console import Console

import facejury
import workload
from facejury._utils.console import create_table
from histogram import FAILED_SERIES, LatencyHistogram
from timer import PERCENTILE_HEADERS, PERCENTILES

grpc.experimental.gevent.init_gevent()  # must run before any channel exists

REQUEST_TYPES = ("crop", "selfie", "bad")
SEND_DELAY_SERIES = "(sent late by)"
LOAD_SHAPES = {  # each maps the elapsed fraction of --shape-seconds to a fraction of --rate
    "steady": lambda progress: 1.0,
    "ramp": lambda progress: min(1.0, 0.05 + 0.95 * progress),
    "spike": lambda progress: 1.0 if 0.4 <= progress % 1 < 0.6 else 0.25,
}
PHOTOS = {"selfie": workload.create_selfies(), "bad": workload.create_bad_photos()}

histogram = LatencyHistogram()


class Gateway(User):
    def on_start(self) -> None:
        self.options = self.environment.parsed_options
        self.client = facejury.Client(self.host or "127.0.0.1:8001")
        self.in_flight_requests = gevent.pool.Group()

    def on_stop(self) -> None:
        self.in_flight_requests.join()  # the slowest responses determine p99, and each has a deadline
        self.client.close()

    @task
    def generate_load(self) -> None:
        try:
            payloads: dict[str, list[Any]] = {"crop": workload.create_crops(self.client.face_size), **PHOTOS}
        except facejury.FacejuryError as error:
            self.record_result("crop", 0, 0, error)
            gevent.sleep(1)
            return
        weights = [float(weight) for weight in self.options.mix.split(":")]
        start_time = time.perf_counter()
        scheduled_time = start_time + random.random() / self.options.rate
        for index in itertools.count():
            gevent.sleep(max(0.0, scheduled_time - time.perf_counter()))
            progress = (scheduled_time - start_time) / self.options.shape_seconds
            rate = self.options.rate * LOAD_SHAPES[self.options.shape](progress)
            [request_type] = random.choices(REQUEST_TYPES, weights)
            payload = payloads[request_type][index % len(payloads[request_type])]
            self.in_flight_requests.spawn(self.send_request, request_type, payload, rate, scheduled_time)
            scheduled_time += 1 / rate

    def send_request(self, request_type: str, payload: Any, rate: float, scheduled_time: float) -> None:
        failure: Exception | None = None
        start_time = time.perf_counter()
        histogram.add_sample(SEND_DELAY_SERIES, rate, 1000 * max(0.0, start_time - scheduled_time))
        try:
            verdict = self.client.check_face(payload) if request_type == "crop" else self.client.check(payload)
            if (verdict.score is None) != (request_type == "bad"):
                failure = AssertionError(f"unexpected {verdict.decision}: {', '.join(verdict.reasons)}")
        except facejury.FacejuryError as error:
            failure = error
        self.record_result(request_type, rate, 1000 * (time.perf_counter() - start_time), failure)

    def record_result(self, request_type: str, rate: float, milliseconds: float, failure: Exception | None) -> None:
        histogram.add_sample(FAILED_SERIES if failure else request_type, rate, milliseconds)
        self.environment.events.request.fire(
            request_type="gRPC", name=request_type, response_time=milliseconds, response_length=0, exception=failure
        )


@events.init_command_line_parser.add_listener
def add_arguments(parser: Any) -> None:
    parser.add_argument("--rate", type=float, default=50.0, help="Peak requests per second from each user")
    parser.add_argument("--shape", choices=list(LOAD_SHAPES), default="steady", help="How the rate changes over time")
    parser.add_argument("--shape-seconds", type=float, default=60.0, help="Duration of the ramp, or of a spike cycle")
    parser.add_argument("--mix", default="80:17:3", help="Ratio of crops, selfies and unscorable photos")
    parser.add_argument(
        "--crop-budget", type=float, default=2.83, help="p99 for crops, in ms; the default is for a GPU"
    )
    parser.add_argument("--selfie-budget", type=float, default=100.0, help="p99 for selfies, in ms")
    parser.add_argument("--plot", default="", help="Write latency against each user's rate to this PNG file")


@events.test_start.add_listener
def reset_histogram(**_: Any) -> None:
    histogram.drain_rows()


@events.report_to_master.add_listener
def send_histogram(data: dict[str, Any], **_: Any) -> None:
    data["histogram"] = histogram.drain_rows()


@events.worker_report.add_listener
def receive_histogram(data: dict[str, Any], **_: Any) -> None:
    histogram.merge_rows(data["histogram"])


@events.quitting.add_listener
def report_results(environment: Any, **_: Any) -> None:
    if isinstance(environment.runner, WorkerRunner):
        return
    options = environment.parsed_options
    budgets = {"crop": options.crop_budget, "selfie": options.selfie_budget}
    print_percentiles(budgets)
    if options.shape == "ramp":
        max_rate = histogram.find_max_sustained_rate(budgets)
        print(f"Both budgets were met up to {max_rate} requests per second from each user.")
    if options.plot:
        histogram.plot_latency(budgets, Path(options.plot))
    failures = list(find_failures(budgets))
    if environment.runner.exceptions:
        failures.append("The load test itself raised an exception.")
    print(f"FAILED. {' '.join(failures)}" if failures else "PASSED. Every budget was met.", flush=True)
    environment.process_exit_code = int(bool(failures))


def print_percentiles(budgets: dict[str, float]) -> None:
    numeric_headers = ("Requests", *PERCENTILE_HEADERS, "Budget")
    table = create_table("Type", *numeric_headers, numeric_columns=numeric_headers)
    for series in (*REQUEST_TYPES, SEND_DELAY_SERIES):
        if count := histogram.count_samples(series):
            latencies = (f"{histogram.compute_percentile(series, percentile):.2f}" for percentile in PERCENTILES)
            table.add_row(series, f"{count:,}", *latencies, f"{budgets[series]:g}" if series in budgets else "-")
    Console().print("", table, "")


def find_failures(budgets: dict[str, float]) -> Iterator[str]:
    if failure_count := histogram.count_samples(FAILED_SERIES):
        yield f"{failure_count:,} requests failed."
    if not any(map(histogram.count_samples, budgets)):
        yield "No crop or selfie was scored."
    for request_type, budget in budgets.items():
        if (p99 := histogram.compute_percentile(request_type, 99)) > budget:
            yield f"The p99 for a {request_type} is {p99:.2f} ms, over its budget of {budget:g} ms."
