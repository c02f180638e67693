"""The network registry. To add a detector, add one module to this package and one line to `NETWORKS`."""

import inspect

import torch
from pydantic import ConfigDict, ValidationError, validate_call

from facejury_build.detectors.base import Detector
from facejury_build.detectors.clip import Clip
from facejury_build.detectors.cnnf import CnnF
from facejury_build.detectors.dct import Dct
from facejury_build.detectors.dolos import Dolos
from facejury_build.detectors.gramnet import GramNet
from facejury_build.detectors.mesonet import MesoNet
from facejury_build.detectors.mobile import Mobile
from facejury_build.detectors.ocfakedect import OcFakeDect
from facejury_build.detectors.vit import Vit
from facejury_build.errors import BuildError
from facejury_build.recipe import NetworkConfig, format_validation_error

NETWORKS: dict[str, type[Detector]] = {
    "clip": Clip,
    "cnnf": CnnF,
    "dct": Dct,
    "dolos": Dolos,
    "gramnet": GramNet,
    "mesonet": MesoNet,
    "mobile": Mobile,
    "ocfakedect": OcFakeDect,
    "vit": Vit,
}


def create_detector(name: str, config: NetworkConfig, face_size: int) -> Detector:
    """Validate `config.options` and construct the network, with random weights seeded by `config.training.seed`."""
    key = f"detectors.{name}"
    if config.network not in NETWORKS:
        raise BuildError(f"{key}.network: expected one of {', '.join(NETWORKS)} (got {config.network!r})")
    detector_class = NETWORKS[config.network]
    parameters = inspect.signature(detector_class).parameters
    if unknown_options := [option for option in config.options if option not in parameters]:
        raise BuildError(f"{key}.options: unknown key {unknown_options[0]!r}; expected one of {', '.join(parameters)}")
    detector = detector_class.__new__(detector_class)  # validate_call wraps functions, not classes
    torch.manual_seed(config.training.seed)
    try:
        validate_call(config=ConfigDict(strict=True))(detector_class.__init__)(detector, **config.options)
        detector.eval()(torch.zeros(1, face_size, face_size, 3, dtype=torch.uint8))
    except ValidationError as error:
        raise BuildError(format_validation_error(error, f"{key}.options")) from error
    except (RuntimeError, ValueError, ArithmeticError) as error:
        raise BuildError(f"{key}.options: expected sizes that fit a face of {face_size} px. {error}") from error
    return detector
