"""Metrics, the decision log, alert rules and the dashboard."""

import json
import re
import shutil
import stat
from types import SimpleNamespace

import pytest

from facejury import Client, FacejuryError, InvalidInput, Verdict, protocol
from facejury.cli import main
from facejury.server import score_metrics
from facejury.server.launcher import serve
from facejury.server.probe import HEALTH_REQUEST_ID
from facejury.server.settings import Settings
from support.helpers import CHECKOUT, http_get, open_served_models, read_metric, run_process, wait_until

MONITORING_DIRECTORY = CHECKOUT / "docker/monitoring"
requires_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Prometheus")


@pytest.fixture(scope="module")
def log_path(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "décisions.jsonl"


@pytest.fixture(scope="module")
def server(log_path):
    with serve(open_served_models(), Settings(decision_log=log_path)) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address, timeout=60) as client:
        yield client


@pytest.fixture(scope="module", autouse=True)
def recorded(server, log_path, selfie):
    """The telemetry after two requests, two probes and `facejury health`, captured before any test sends more."""
    with Client(server.address, timeout=60) as client:
        verdicts = [client.check(selfie, request_id='a"1é'), client.check(b"", request_id="b")]
    for endpoint in (protocol.CHECK, protocol.CHECK_FACE):
        server.supervisor.health_checker.probe_endpoint(endpoint)
    assert main(["health", "--server", server.address, "--timeout", "60"]) == 0
    return SimpleNamespace(
        verdicts=verdicts,
        log_lines=log_path.read_text().splitlines(),
        log_mode=stat.S_IMODE(log_path.stat().st_mode),
        decision_count=read_metric(server, "facejury_decisions_total"),
        unreadable_count=read_metric(server, "facejury_reasons_total", reason="unreadable"),
        preprocessing_count=read_metric(server, "facejury_stage_seconds_count", input="photo", stage="intake"),
    )


def read_dashboard_queries():
    panels = json.loads((MONITORING_DIRECTORY / "dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_decision_log_has_one_record_per_request_and_none_per_probe(recorded):
    records = [json.loads(line) for line in recorded.log_lines]
    assert [record.pop("request_id") for record in records] == ['a"1é', "b"]
    assert all(record.pop("time").endswith("+00:00") for record in records)
    assert records == [json.loads(verdict.to_json()) for verdict in recorded.verdicts]


def test_decision_log_is_readable_only_by_its_owner(recorded):
    assert recorded.log_mode == 0o600


def test_metrics_count_requests_and_exclude_probes(recorded):
    assert recorded.decision_count == 1  # the scored verdict is waiting for its aggregate
    assert (recorded.unreadable_count, recorded.preprocessing_count) == (1, 2)


def test_health_request_id_does_not_exempt_another_photo(client, log_path, selfie):
    verdict = client.check(selfie, request_id=HEALTH_REQUEST_ID)
    assert Verdict.from_json(log_path.read_text().splitlines()[-1]) == verdict


def test_one_login_changes_no_metric_except_latency(server, client, selfie):
    def read_nonzero_samples():
        lines = http_get(server.metrics_address, "/metrics")[1].splitlines()
        return {line for line in lines if re.match(r"facejury_(?!stage_seconds)", line) and not line.endswith(" 0.0")}

    before = read_nonzero_samples()
    assert client.check(selfie).score is not None
    assert read_nonzero_samples() == before


def test_aggregate_of_one_repeated_photo_reveals_only_its_bucket(server, client, selfie):
    for _ in range(score_metrics.MIN_VERDICT_COUNT):
        verdict = client.check(selfie)
    count = read_metric(server, "facejury_score_count")
    assert read_metric(server, "facejury_decisions_total", decision=verdict.decision) == count
    means = [read_metric(server, "facejury_score_sum") / count]
    means += [read_metric(server, "facejury_detector_score_sum", detector=name) / count for name in verdict.detectors]
    assert means == pytest.approx([verdict.score, *verdict.detectors.values()], abs=0.05)
    assert means == pytest.approx([round(mean, 3) for mean in means], abs=1e-9)


def test_request_id_that_utf_8_cannot_encode_is_rejected(client):
    with pytest.raises(InvalidInput, match="request id"):
        client.check(b"", request_id="\udcff")


def test_decision_log_can_be_rotated_by_renaming(client, log_path, selfie):
    log_path.rename(log_path.with_suffix(".1"))
    verdict = client.check(selfie)
    assert Verdict.from_json(log_path.read_text()) == verdict


def test_requests_and_health_fail_while_the_decision_log_is_unwritable(server, client, log_path, selfie):
    link_path = log_path.with_name("link")
    link_path.symlink_to("/dev/full")
    link_path.replace(log_path)
    try:
        wait_until(lambda: "decision log" in http_get(server.metrics_address, "/health")[1])
        assert http_get(server.metrics_address, "/health")[0] == 503
        with pytest.raises(FacejuryError, match=r"The check failed\.$"):
            client.check(selfie)
    finally:
        log_path.unlink()
    wait_until(lambda: http_get(server.metrics_address, "/health")[0] == 200)
    assert (read_metric(server, "facejury_errors_total"), server.supervisor.restart_count) == (1, 0)


def test_alerts_and_dashboard_use_only_exported_metrics(server):
    exported = set(re.findall(r"^\w+", http_get(server.metrics_address, "/metrics")[1], re.MULTILINE))
    expressions = " ".join([(MONITORING_DIRECTORY / "alerts.yaml").read_text(), *read_dashboard_queries()])
    used = set(re.findall(r"(?<![:\w])(?:facejury|nv)_\w+", expressions))
    assert len(used) > 10
    assert used <= exported


@requires_promtool
@pytest.mark.parametrize(
    ("command", "path"),
    [("check", MONITORING_DIRECTORY / "alerts.yaml"), ("test", CHECKOUT / "tests/data/alerts.yaml")],
    ids=["syntax", "firing"],
)
def test_alert_rules_pass_promtool(command, path):
    result = run_process("promtool", command, "rules", path)
    assert result.returncode == 0, result.stdout + result.stderr


@requires_promtool
def test_dashboard_queries_parse(tmp_path):
    queries = [re.sub(r"\$\w+", "5m", query) for query in read_dashboard_queries()]
    rules = [{"record": f"panel{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert run_process("promtool", "check", "rules", tmp_path / "rules.json").returncode == 0
