"""Real faces passed through a diffusion model's autoencoder, so that decoder artifacts are the only difference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from facejury._utils.console import track_progress
from facejury.verdict import Box
from facejury_build.data.faces import TrainingFace
from facejury_build.training.device import create_autocast, get_training_device

_AUTOENCODER = "stabilityai/sd-vae-ft-mse"
_MAX_SIDE = 160  # the time grows with the area: about one second of one core at this size
_LATENT_STRIDE = 8


class Reconstruction(NamedTuple):
    original: Image.Image
    decoded: Image.Image
    face: Box


def reconstruct(faces: Sequence[TrainingFace]) -> list[Reconstruction]:
    """Encode and decode each face. The results stay in memory, because the build cache stores no images."""
    from diffusers import AutoencoderKL  # slow to import

    device = get_training_device()
    autoencoder = AutoencoderKL.from_pretrained(_AUTOENCODER, low_cpu_mem_usage=False).to(device)
    reconstructions = []
    with torch.no_grad(), create_autocast(device):
        for face in track_progress(faces, "Reconstructing", len(faces)):
            original, box = face.load_with_margin(_MAX_SIDE)
            side = original.width - original.width % _LATENT_STRIDE
            original = original.crop((0, 0, side, side))
            pixels = torch.tensor(np.asarray(original), device=device)[None].permute(0, 3, 1, 2) / 127.5 - 1
            decoded = (autoencoder(pixels).sample[0].float().permute(1, 2, 0) + 1) * 127.5
            image = Image.fromarray(decoded.round().clip(0, 255).byte().cpu().numpy())
            reconstructions.append(Reconstruction(original, image, box))
    return reconstructions
