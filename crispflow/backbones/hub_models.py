"""Frozen models of the transformers library, from a fixed revision on the hub or from a folder."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from crispflow.backbones.devices import Placement
from crispflow.backbones.pretrained import REVISIONS, hub_file, require_transformers
from crispflow.types import InputError


@dataclass(frozen=True)
class HubModel:
    """A model's ``name`` on the hub, the environment ``variable`` that may name a folder instead, and its class."""

    name: str
    variable: str
    class_name: str

    def load(self, placement: Placement, attention: Callable[..., Any] | None = None) -> Any:
        """The model in eval mode, perhaps with our own ``attention``; loaded once for each folder and placement."""
        return _load(self, os.environ.get(self.variable) or None, placement, attention)

    @property
    def card(self) -> dict[str, str]:
        """What its makers say of it."""
        data = f"its makers' own, as huggingface.co/{self.name} describes"
        return {"name": self.name, "version": REVISIONS[self.name][:7], "data": data, "terms": "open: Apache-2.0"}

    @property
    def remedy(self) -> str:
        """How to get the model onto a machine that cannot reach the hub."""
        download = f"hf download {self.name} --revision {REVISIONS[self.name]} --local-dir DIR"
        return f"fetch it with `{download}` and set {self.variable}=DIR"

    def folder(self, chosen: str | None) -> Path:
        """The ``chosen`` folder, or else the hub's cache, which is filled if need be."""
        if chosen is None:
            hub_file(self.name, "config.json", self.remedy)
            return hub_file(self.name, "model.safetensors", self.remedy).parent
        folder = Path(chosen).expanduser()
        if not folder.is_dir():
            raise InputError(f"{self.variable} is {chosen}, which is no folder: {self.remedy}")
        return folder


@cache
def parameter_checksum(model: nn.Module) -> str:
    """SHA-256 of a model's tensors, whose names and order differ between releases of transformers."""
    parts = [hashlib.sha256(tensor.float().cpu().contiguous().numpy().data) for tensor in model.parameters()]
    return hashlib.sha256(b"".join(sorted(part.digest() for part in parts))).hexdigest()


@cache
def _load(wanted: HubModel, chosen: str | None, placement: Placement, attention: Callable[..., Any] | None) -> Any:
    require_transformers(wanted.name)
    import transformers
    from transformers.utils import logging

    if not hasattr(transformers, wanted.class_name):
        raise InputError(f"{wanted.name} needs a newer transformers than {transformers.__version__}")
    if attention:
        transformers.AttentionInterface.register("crispflow", attention)
    source, showed_bars, verbosity = wanted.folder(chosen), logging.is_progress_bar_enabled(), logging.get_verbosity()
    logging.disable_progress_bar()
    # It would list the tensors that we do not use. Missing ones are checked below.
    logging.set_verbosity_error()
    try:
        with torch.random.fork_rng(devices=[]):
            model, found = getattr(transformers, wanted.class_name).from_pretrained(
                source,
                use_safetensors=True,
                output_loading_info=True,
                attn_implementation="crispflow" if attention else "sdpa",
            )
    # The decoders raise unrelated types.
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot load {wanted.name} from {source} ({cause}): {wanted.remedy}") from error
    finally:
        logging.set_verbosity(verbosity)
        if showed_bars:
            logging.enable_progress_bar()
    if found["missing_keys"]:
        raise InputError(f"{source}: expected the weights of {wanted.name}")
    with placement.memory_checked():
        return model.requires_grad_(False).eval().to(placement.device)
