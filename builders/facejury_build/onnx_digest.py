"""The digest that identifies an imported ONNX model."""

import hashlib
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import load_external_data_for_model

from facejury_build.errors import BuildError


def compute_onnx_digest(path: Path) -> str:
    """Return the SHA-256 of the file, extended with the model's external weights if it has any."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BuildError(f"Can't read the ONNX file {path}: {error.strerror}.") from error
    digest = hashlib.sha256(content)
    try:
        model = onnx.load_from_string(content)
    except DecodeError:
        return digest.hexdigest()  # `import_onnx` reports this, with the recipe key
    without_external_data = model.SerializeToString()
    try:
        load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise BuildError(f"Can't read the external data of the ONNX file {path}: {error}") from error
    if (with_external_data := model.SerializeToString()) != without_external_data:
        digest.update(with_external_data)
    return digest.hexdigest()
