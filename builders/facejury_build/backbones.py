"""The pinned third-party checkpoint that the `clip` network starts from. It is downloaded, never redistributed."""

import hashlib
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

from facejury_build.errors import BuildError

_CLIP_REPOSITORY = "timm/vit_base_patch16_clip_224.openai"
_CLIP_FILE = "open_clip_model.safetensors"
_CLIP_REVISION = "977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d"
_CLIP_SHA256 = "4b8699299b1e8997753c64b052ba32031449d5d853f55a039148560ee02b820f"


def load_clip_weights() -> dict[str, np.ndarray]:
    """Return the tensors of CLIP ViT-B/16's image encoder under OpenCLIP's names. The first call downloads 600 MB."""
    try:
        path = Path(hf_hub_download(_CLIP_REPOSITORY, _CLIP_FILE, revision=_CLIP_REVISION))
    except OSError as error:
        raise BuildError(f"Can't download {_CLIP_FILE} from huggingface.co/{_CLIP_REPOSITORY}: {error}") from error
    with path.open("rb") as file:
        if (digest := hashlib.file_digest(file, "sha256").hexdigest()) != _CLIP_SHA256:
            raise BuildError(f"{path} has the SHA-256 {digest}; expected {_CLIP_SHA256}. Delete it and build again.")
    with safe_open(path, "numpy") as checkpoint:
        return {name: checkpoint.get_tensor(name) for name in checkpoint.keys() if name.startswith("visual.")}  # noqa: SIM118
