import numpy as np
import scipy.fft
import torch

from facejury_build.detectors.base import to_channels_first
from facejury_build.detectors.dct import Dct


def test_spectrum_matches_scipy():
    crops = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), dtype=np.uint8)
    gray = crops[0] @ [0.299, 0.587, 0.114] / 127.5 - 1
    spectrum = Dct().feature_map(to_channels_first(torch.from_numpy(crops))).exp()
    np.testing.assert_allclose(spectrum[0, 0], np.abs(scipy.fft.dctn(gray, norm="ortho")) + 1e-3, atol=1e-4)
