"""Other people's ImageNet weights, from a local file or by hub name."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from crispflow.io.files import reading
from crispflow.types import InputError

WEIGHTS_SUFFIXES = (".safetensors", ".pth", ".pt")


def pretrained_tensors(source: str) -> dict[str, torch.Tensor]:
    """The tensors of a ``.safetensors`` or ``.pth`` file, or of a model on the Hugging Face hub."""
    path = Path(source) if source.endswith(WEIGHTS_SUFFIXES) else _download(source)
    with reading(path, "pretrained weights") as file:
        if file.suffix == ".safetensors":
            return load_file(file)
        return torch.load(file, map_location="cpu", weights_only=True)


def _download(name: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise InputError(
            f"fetching {name} needs the hub extra: pip install '.[hub]', or name a local weights file"
        ) from error
    with reading(name, "a model on the Hugging Face hub"):
        return Path(hf_hub_download(name, "model.safetensors"))
