"""Other people's weights, from a local file or by hub name."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from crispflow.io.files import reading
from crispflow.types import InputError

WEIGHTS_SUFFIXES = (".safetensors", ".pth", ".pt")
# The commits that our models and figures rest on. Any other model is taken from its main branch.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}


def pretrained_tensors(source: str) -> dict[str, torch.Tensor]:
    """The tensors of a ``.safetensors`` or ``.pth`` file, or of a model on the Hugging Face hub."""
    remedy = 'set network.pretrained to a local weights file, or to "none"'
    path = Path(source) if source.endswith(WEIGHTS_SUFFIXES) else hub_file(source, "model.safetensors", remedy)
    with reading(path, "pretrained weights") as file:
        if file.suffix == ".safetensors":
            return load_file(file)
        return torch.load(file, map_location="cpu", weights_only=True)


def require_transformers(model: str) -> None:
    """Raise unless transformers is installed and can run a ``model`` on this release of torch."""
    try:
        import transformers
    except ImportError as error:
        raise InputError(f"this model builds on {model} and needs the hub extra: pip install '.[hub]'") from error
    if not transformers.is_torch_available():
        raise InputError(
            f"this model builds on {model}, but transformers {transformers.__version__} does not support "
            f"torch {torch.__version__}: upgrade torch, or install an older transformers"
        )


def hub_file(model: str, name: str, remedy: str) -> Path:
    """One file of a model, downloaded unless it is in the hub's cache. An error ends with the ``remedy``."""
    try:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import LocalEntryNotFoundError
    except ImportError as error:
        raise InputError(f"{model}: fetching it needs the hub extra: pip install '.[hub]', or {remedy}") from error
    try:
        return Path(hf_hub_download(model, name, revision=REVISIONS.get(model)))
    except LocalEntryNotFoundError as error:
        raise InputError(
            f"{model}: not downloaded yet, and this machine is offline or cannot reach the Hugging Face hub; {remedy}"
        ) from error
    # The client's errors share no base class.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{model}: cannot be fetched from the Hugging Face hub ({cause}); {remedy}") from error
