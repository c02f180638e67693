import numpy as np
import pytest

from facejury.audit.dataset import Sample
from facejury_build.data.faces import find_faces
from facejury_build.training.reconstruct import reconstruct


def test_a_reconstruction_is_close_to_the_original_but_not_equal(selfie, tmp_path):
    (path := tmp_path / "selfie.jpg").write_bytes(selfie)
    try:
        [reconstruction] = reconstruct(find_faces([Sample(path, is_fake=False)], 64))
    except OSError:
        pytest.skip("needs stabilityai/sd-vae-ft-mse from Hugging Face")
    original, decoded = (np.asarray(image, float).ravel() for image in reconstruction[:2])
    assert np.corrcoef(original, decoded)[0, 1] > 0.9
    assert np.abs(original - decoded).mean() > 1
