"""Downloads and loads the pretrained weights of timm models."""

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn


def download_weights(model_name: str) -> dict[str, Tensor]:
    """Return the state dict of a timm model, such as `resnet50.a1_in1k`, from Hugging Face."""
    return load_file(hf_hub_download(f"timm/{model_name}", "model.safetensors"))


def load_backbone_weights(module: nn.Module, weights: dict[str, Tensor], new_prefixes: tuple[str, ...]) -> None:
    """Load all of `module` from `weights`, except for the names that start with one of `new_prefixes`."""
    state = module.state_dict()
    module.load_state_dict(state | {name: weights[name] for name in state if not name.startswith(new_prefixes)})
