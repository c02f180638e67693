"""Percentage of fakes accepted after FGSM and PGD attacks on the release's detectors, separately and jointly."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from facejury._utils.console import track_progress
from facejury.audit.metrics import compute_percent, compute_threshold
from facejury.inference.pipeline import InferencePipeline
from facejury_build.detectors import Detector
from facejury_build.jurors import load_detector
from facejury_build.studies.context import ResultRow, ResultTable, StudyContext

_FAKE_COUNT = 128
_BATCH_SIZE = 16
_EPSILON = 2.0  # the maximum change of a pixel, in gray levels
_FALSE_POSITIVE_RATE = 0.1  # sets the threshold of each single detector


class Attack(NamedTuple):
    step_count: int
    step_size: float


ATTACKS = {"FGSM": Attack(step_count=1, step_size=_EPSILON), "PGD": Attack(step_count=10, step_size=_EPSILON / 4)}


def run_study(context: StudyContext) -> ResultTable:
    pipeline = InferencePipeline(context.release)
    detectors = {
        name: load_detector(context.release, name)
        for name, spec in context.release.manifest.detectors.items()
        if "network" in spec.origin  # an imported ONNX graph has no gradients
    }
    thresholds = {
        name: compute_threshold(real_scores, _FALSE_POSITIVE_RATE)
        for name, real_scores in zip(context.detector_names, context.scores[~context.is_fake].T, strict=True)
    }
    fakes = np.random.default_rng(0).permutation(context.crops[context.is_fake])[:_FAKE_COUNT]
    batches = torch.from_numpy(fakes).split(_BATCH_SIZE)

    targets = {name: [detector] for name, detector in detectors.items()} | {"all": list(detectors.values())}
    trials = list(itertools.product(ATTACKS, targets))
    results = {"unchanged": _measure_acceptance(pipeline, thresholds, fakes)}
    for attack, target in track_progress(trials, "Perturbing", len(trials)):
        perturbed = np.concatenate([perturb_crops(batch, targets[target], ATTACKS[attack]) for batch in batches])
        results[f"{attack} on {target}"] = _measure_acceptance(pipeline, thresholds, perturbed)
    return results


def perturb_crops(crops: torch.Tensor, detectors: Sequence[Detector], attack: Attack) -> np.ndarray:
    """Lower the scores of `crops` by signed gradient descent, and round the result to uint8 as an image file would."""
    original = pixels = crops.float()
    for _ in range(attack.step_count):
        pixels = pixels.detach().requires_grad_()
        losses = [functional.softplus(detector.compute_logits(pixels)).mean() for detector in detectors]
        [gradient] = torch.autograd.grad(torch.stack(losses).sum(), pixels)
        pixels = pixels - attack.step_size * gradient.sign()
        pixels = pixels.clamp(original - _EPSILON, original + _EPSILON).clamp(0, 255)
    return pixels.detach().round().byte().numpy()


def _measure_acceptance(pipeline: InferencePipeline, thresholds: dict[str, float], crops: np.ndarray) -> ResultRow:
    """Return the percentage of `crops` that each detector accepts, and the percentage that the forest accepts."""
    verdicts = [pipeline.check_face(crop) for crop in crops]
    is_accepted = {
        name: [verdict.detectors.get(name, 1) < threshold for verdict in verdicts]  # an unscorable crop has no scores
        for name, threshold in thresholds.items()
    }
    is_accepted["forest"] = [verdict.accepted for verdict in verdicts]
    return {name: compute_percent(np.array(flags)) for name, flags in is_accepted.items()}
