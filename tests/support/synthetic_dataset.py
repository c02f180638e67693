"""A synthetic dataset derived from one sample image, with recipes that build on it in seconds."""

import contextlib
import io
import itertools
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

import build_all
from facejury.cli import run_command
from support.helpers import create_face_crop

BASE_RECIPE = """
face_size = 64
data = { path = "photos", terms = "Toy terms." }
fusion.forest = "paper"
thresholds = { review_rate = 0.2, reject_rate = 0.1 }
floors.auc = 80
detectors.dct = { network = "dct", options.size = 16, training = { steps = 30, batch = 16, learning_rate = 0.01 } }
detectors.meso = { network = "mesonet", options.size = 32, training = { steps = 60, batch = 16 }, int8 = true }
"""
REAL_ONLY_RECIPE = """
face_size = 64
data.genuine_only = true
fusion.forest = "paper"
thresholds = { review_rate = 0.2, reject_rate = 0.1 }
[detectors.seams]
network = "mesonet"
options.size = 64
training = { steps = 150, batch = 16, forgeries.blended = 1.0 }
"""
IMPORT_RECIPE = """
extends = "toy.toml"
[detectors.mine]
onnx = "mine.onnx"
size = 32
mean = [0.5, 0.5, 0.5]
activation = "softmax"
index = 1
terms = "My terms."
"""


class GreenTintClassifier(torch.nn.Module):
    """A third-party detector, whose class 1 is a green tint."""

    def forward(self, pixels):
        red, green, _ = pixels.mean(dim=(2, 3)).unbind(1)
        return 10 * torch.stack([red - 0.1, green], dim=1)


class BuildResult(NamedTuple):
    exit_code: int
    stderr: str


def run_build(directory, *arguments):
    """Run `build_all.py` in process, with its output, releases and cache under `directory`."""
    directory_options = [f"--{name}={directory / name}" for name in ("output", "releases", "cache")]
    stderr = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(stderr), contextlib.chdir(directory):
        exit_code = run_command(lambda: build_all.main(["--target=cpu", *directory_options, *map(str, arguments)]))
    return BuildResult(exit_code, stderr.getvalue())


def create_dataset(directory):
    """Write the images, whose fakes are tinted green, and the recipes; then build a release from `toy.toml`."""
    rng = np.random.default_rng(0)
    face = create_face_crop(96)
    for label, index in itertools.product(("Real", "fake/a", "fake/b"), range(60)):
        tint = (1, 1 if label == "Real" else 1.25, 1)
        pixels = face * rng.uniform(0.7, 1) * tint + rng.normal(0, 3, face.shape)
        label_directory = directory / "photos" / label
        label_directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(label_directory / f"{index}.png")
    (directory / "toy.toml").write_text(BASE_RECIPE)
    (directory / "mine.toml").write_text(IMPORT_RECIPE)
    example_inputs = (torch.zeros(1, 3, 32, 32),)
    torch.onnx.export(GreenTintClassifier().eval(), example_inputs, directory / "mine.onnx", external_data=False)
    result = run_build(directory, "--recipe", "toy.toml")
    assert result.exit_code == 0, result.stderr
    return directory
