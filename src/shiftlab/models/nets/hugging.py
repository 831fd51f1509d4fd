"""An image classifier of the transformers library, which is an optional extra."""

from typing import Any

from torch import Tensor, nn

from shiftlab.errors import ShiftlabError


class Logits(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(pixel_values=images).logits


def library() -> Any:
    try:
        import transformers
    except ImportError:
        raise ShiftlabError(
            "A Hugging Face model needs the transformers library. Run `pip install transformers`."
        ) from None
    return transformers


def classifier(classes: int, config: dict[str, Any], in_chans: int = 3) -> nn.Module:
    """Only the library's own networks are built: no code from a repository ever runs."""
    settings = library().AutoConfig.for_model(**config)
    return Logits(
        library().AutoModelForImageClassification.from_config(settings, trust_remote_code=False)
    )
