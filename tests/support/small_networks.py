"""A small configuration of every registered network, for 64 px crops."""

import torch

from facejury_build.detectors import NETWORKS

SMALL_OPTIONS = {
    "clip": {"depth": 1, "size": 32, "rank": 2},
    "cnnf": {"depth": 18, "stages": 1},
    "dct": {"size": 16},
    "dolos": {"size": 48, "width": 4},
    "gramnet": {"stages": 1, "width": 4},
    "mesonet": {"size": 64},
    "mobile": {"stages": 3},
    "ocfakedect": {"size": 32, "width": 4},
    "vit": {"depth": 1, "patches": 4},
}


def create_small_detector(network, seed=0):
    torch.manual_seed(seed)
    return NETWORKS[network](**SMALL_OPTIONS[network])
