"""Metrics under the perturbations that cameras, apps and attackers apply to photos."""

import io
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from PIL import Image

from facejury._utils.cache_key import compute_cache_key
from facejury.audit.dataset import Sample, sample_subset
from facejury.audit.edits import EDITS, Edit
from facejury.audit.metrics import compute_auc, compute_percent
from facejury.audit.results import RobustnessResult
from facejury.audit.score_cache import Condition, Scorer
from facejury.inference.image import EncodedImage, resample
from facejury.inference.pipeline import InferencePipeline
from facejury.inference.preprocessing import compute_square_box, crop_with_margin
from facejury.verdict import Box, Verdict

_MAX_FACE_SIDE = 200  # larger faces are downscaled first, so that a perturbation has the same strength in every photo
_MARGIN_SCALE = 1.5  # the side of the perturbed region, relative to the face's

type Perturbation = Callable[[InferencePipeline, Image.Image, Box], Verdict]
"""Modifies an image or its face box, and returns the verdict on the result."""


def _check_edited(edit: Edit, pipeline: InferencePipeline, image: Image.Image, face: Box) -> Verdict:
    edit(image, face).save(buffer := io.BytesIO(), "PNG", compress_level=0)
    return pipeline.check(buffer.getvalue())


def _check_shifted_crop(pipeline: InferencePipeline, image: Image.Image, face: Box) -> Verdict:
    """Shift the crop by 10%. It also shrinks by 10%, or it could not move within a tightly framed photo."""
    shifted = face._replace(x=face.x + face.side // 10, y=face.y + face.side // 10)
    corners = compute_square_box(shifted, image.size, 0.9).corners
    return pipeline.check_face(np.asarray(resample(image, corners, pipeline.manifest.face_size)))


PERTURBATIONS: dict[str, Perturbation] = {
    "Unchanged": partial(_check_edited, lambda image, _: image),
    **{name: partial(_check_edited, edit) for name, edit in EDITS.items()},
    "Face box off by 10%": _check_shifted_crop,
}


def measure_robustness(
    scorer: Scorer, samples: Sequence[Sample], max_count: int
) -> tuple[dict[str, RobustnessResult], float | None]:
    """Apply each perturbation to the same seeded subset of up to `max_count` samples.

    Return the result of each, and the percentage of fakes that are accepted under at least one.
    """
    if not (subset := sample_subset(samples, max_count)):
        return {}, None
    results, is_ever_accepted = {}, np.zeros(len(subset), bool)
    for name, perturbation in PERTURBATIONS.items():
        cache_key = compute_cache_key(scorer.cache_key, name, modules=[__name__, "facejury.audit.edits"])
        table = scorer.score_samples(
            subset, Condition(name, partial(_check_perturbed, scorer, perturbation), cache_key)
        )
        results[name] = RobustnessResult(
            photos=len(subset),
            unscorable=int((~table.is_scorable).sum()),
            auc=compute_auc(table.is_fake, table.scores),
            bpcer=compute_percent(table.is_flagged[~table.is_fake]),
            apcer=compute_percent(~table.is_flagged[table.is_fake]),
            genuine_rejected=compute_percent(table.is_rejected[~table.is_fake]),
            genuine_retake=compute_percent(table.needs_retake[~table.is_fake]),
        )
        is_ever_accepted |= ~table.is_flagged
    return results, compute_percent(is_ever_accepted[table.is_fake])


def prepare_for_edits(photo: bytes, face: Box) -> tuple[Image.Image, Box]:
    """Crop `face` with a margin, at a bounded size. Return the image and the face's box in it."""
    return crop_with_margin(EncodedImage(photo), face, _MARGIN_SCALE, round(_MARGIN_SCALE * _MAX_FACE_SIDE))


def _check_perturbed(scorer: Scorer, perturbation: Perturbation, photo: bytes) -> Verdict:
    verdict = scorer.get_verdict(photo)
    if not verdict.face:
        return verdict
    return perturbation(scorer.pipeline, *prepare_for_edits(photo, verdict.face))
