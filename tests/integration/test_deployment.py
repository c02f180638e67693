"""Lints the images, the compose file and the Kubernetes manifests, and runs the images' entry points."""

import argparse
import os
import shutil
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from facejury.cli import serve
from facejury.model_config.generator import PREPROCESSOR_COUNT_VARIABLE
from support.helpers import CHECKOUT, run_process

DOCKER_DIRECTORY = CHECKOUT / "docker"
TOOL_PATH = os.pathsep.join([str(CHECKOUT / "build/tools/bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
KUBERNETES_VERSION = "1.33"


def run_tool(name, *arguments):
    if not (program := shutil.which(name, path=TOOL_PATH)):
        pytest.skip(f"needs {name}, which .ci/run installs")
    result = run_process(program, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_entry_point(directory, script, *arguments, **variables):
    """Run `script` with a `facejury` that prints its arguments, and return them."""
    (program := directory / "facejury").write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    environment = {"PATH": os.pathsep.join([str(directory), TOOL_PATH]), **variables}
    return run_process("sh", DOCKER_DIRECTORY / script, *arguments, env=environment).stdout.split()


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    """The resources of each overlay, by kind. `tls` is the GPU overlay with that component."""
    root = tmp_path_factory.mktemp("manifests")
    shutil.copytree(DOCKER_DIRECTORY / "kubernetes", root / "gpu")
    (root / "tls").mkdir()
    (root / "tls/kustomization.yaml").write_text("resources: [../gpu]\ncomponents: [../gpu/tls]\n")
    directories = {"gpu": root / "gpu", "cpu": root / "gpu/cpu", "tls": root / "tls"}
    outputs = {name: run_tool("kustomize", "build", directory) for name, directory in directories.items()}
    return {name: {item["kind"]: item for item in yaml.safe_load_all(output)} for name, output in outputs.items()}


def get_pod(resources):
    return resources["Deployment"]["spec"]["template"]["spec"]


def test_dockerfiles_pass_hadolint():
    assert run_tool("hadolint", *DOCKER_DIRECTORY.glob("*.Dockerfile")) == ""


def test_compose_file_is_valid():
    output = run_tool("docker-compose", "--file", DOCKER_DIRECTORY / "compose.yaml", "--profile", "*", "config")
    assert yaml.safe_load(output)["services"].keys() == {"cpu", "gpu"}


def test_constraints_pin_every_dependency_of_the_images():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = (line for extra in ("local", "server", "compile") for line in project["optional-dependencies"][extra])

    def parse_applicable(lines):
        requirements = (item for item in map(Requirement, lines) if not item.marker or item.marker.evaluate())
        return {canonicalize_name(item.name): item.specifier for item in requirements if item.name != "facejury"}

    pins = parse_applicable((DOCKER_DIRECTORY / "constraints.txt").read_text().splitlines())
    for name, specifier in parse_applicable([*project["dependencies"], *extras]).items():
        assert name in pins and str(pins[name]).removeprefix("==") in specifier, f"{name}: run `make constraints`"


@pytest.mark.parametrize(
    ("marker_file", "arguments", "variables", "expected"),
    [
        ("facejury", ["--clips"], {}, "--repository MODELS --clips"),
        ("manifest.json", [], {}, "--release MODELS"),
        ("manifest.json", [], {"NVIDIA_TRITON_SERVER_VERSION": "26.12"}, "--repository MODELS"),
        ("facejury", ["--release=/other"], {}, "--release=/other"),
        (None, ["--clips"], {}, "--clips"),
    ],
)
def test_entry_point_serves_the_models_directory(tmp_path, marker_file, arguments, variables, expected):
    models = tmp_path / "models"
    if marker_file:
        models.mkdir()
        (models / marker_file).touch()
    actual = run_entry_point(tmp_path, "serve.sh", *arguments, FACEJURY_MODELS=str(models), **variables)
    assert " ".join(actual).replace(str(models), "MODELS") == f"serve --host 0.0.0.0 --trusted-network {expected}"


def test_compatibility_library_that_does_not_initialize_is_not_used(tmp_path):
    variables = {"_CUDA_COMPAT_PATH": str(tmp_path), "LD_LIBRARY_PATH": "/driver"}
    assert run_entry_point(tmp_path, "cuda-compat.sh", "printenv", "LD_LIBRARY_PATH", **variables) == ["/driver"]


@pytest.mark.parametrize("overlay", ["gpu", "cpu", "tls"])
def test_manifests_match_the_kubernetes_schemas(manifests, overlay):
    resources = manifests[overlay]
    assert resources.keys() == {"Deployment", "NetworkPolicy", "PodDisruptionBudget", "ScaledObject", "Service"}
    for kind in resources.keys() - {"ScaledObject"}:  # KEDA's schema is not included
        kubernetes_validate.validate(resources[kind], KUBERNETES_VERSION, strict=True)


@pytest.mark.parametrize("overlay", ["gpu", "cpu", "tls"])
def test_every_volume_is_mounted(manifests, overlay):
    pod = get_pod(manifests[overlay])
    assert {mount["name"] for mount in pod["containers"][0]["volumeMounts"]} == {
        item["name"] for item in pod["volumes"]
    }


def test_container_arguments_enable_tls_and_the_decision_log(manifests):
    serve.add_arguments(parser := argparse.ArgumentParser())
    options = parser.parse_args(get_pod(manifests["tls"])["containers"][0]["args"])
    assert options.decision_log and options.tls_cert and options.tls_key


def test_progress_deadline_outlasts_the_startup_probe(manifests):
    probe = get_pod(manifests["gpu"])["containers"][0]["startupProbe"]
    deadline_seconds = manifests["gpu"]["Deployment"]["spec"]["progressDeadlineSeconds"]
    assert deadline_seconds > probe["periodSeconds"] * probe["failureThreshold"]


def test_gpu_pod_runs_a_preprocessor_for_each_requested_core(manifests):
    [variable] = get_pod(manifests["gpu"])["containers"][0]["env"]
    assert variable["name"] == PREPROCESSOR_COUNT_VARIABLE
    assert variable["valueFrom"]["resourceFieldRef"]["resource"] == "requests.cpu"


def test_only_the_gpu_overlay_needs_a_gpu(manifests):
    assert [toleration["key"] for toleration in get_pod(manifests["gpu"])["tolerations"]] == ["nvidia.com/gpu"]
    assert "nvidia.com/gpu" not in yaml.safe_dump(manifests["cpu"])


def test_autoscaling_query_returns_the_longest_mean_queue_time(manifests, tmp_path):
    series = {"queue_duration_us": {"a": 120_000, "b": 6_000}, "request_success": {"a": 600, "b": 600}}
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f'nv_inference_{metric}{{model="facejury_{model}"}}', "values": f"0+{step}x5"}
            for metric, steps in series.items()
            for model, step in steps.items()
        ],
        "promql_expr_test": [
            {
                "expr": manifests["gpu"]["ScaledObject"]["spec"]["triggers"][0]["metadata"]["query"],
                "eval_time": "4m",
                "exp_samples": [{"labels": "{}", "value": 200}],
            }
        ],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [test]}))
    assert "SUCCESS" in run_tool("promtool", "test", "rules", tmp_path / "test.yaml")
