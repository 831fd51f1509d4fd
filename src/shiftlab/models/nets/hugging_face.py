"""An image classifier of the transformers library, which is an optional extra."""

from types import ModuleType
from typing import Any

from torch import Tensor, nn

from shiftlab.errors import ShiftlabError


class Logits(nn.Module):
    """Lets a transformers network be called with images, and return its logits alone."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(pixel_values=images).logits


def import_transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise ShiftlabError(
            "A Hugging Face model needs the transformers library. Run `pip install transformers`."
        ) from None
    return transformers


def classifier(classes: int, config: dict[str, Any], in_chans: int = 3) -> nn.Module:
    """Build one of the library's own networks: no code from a repository ever runs.

    `classes` and `in_chans` come from the model's card, and `config` already holds both.
    """
    transformers = import_transformers()
    network = transformers.AutoModelForImageClassification.from_config(
        transformers.AutoConfig.for_model(**config), trust_remote_code=False
    )
    return Logits(network)
