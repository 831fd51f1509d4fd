"""A network together with its card, and the file that holds both."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.models.nets.architectures import build
from shiftlab.models.weights.card import CURE, KIND, VERSION, Card


class _Normalisation(NamedTuple):
    """The mean and deviation of each channel, on the scale of bytes, shaped C×1×1."""

    mean: Tensor
    std: Tensor


@dataclass
class Classifier:
    """A network in evaluation mode, and the card that says what it is and how it is fed."""

    module: nn.Module
    card: Card

    def __post_init__(self) -> None:
        self.grey = self.card.get("options", {}).get("in_chans") == 1
        self._channels = 1 if self.grey else 3
        self._normalisations: dict[torch.device, _Normalisation] = {}
        self.costs: dict[object, Any] = {}  # memory and FLOPs, as runs have measured them
        self._describe_input()
        self.module.eval()

    def preprocess(self, pixels: Tensor) -> Tensor:
        """N×H×W×3 bytes, on any device, as the N×C×size×size floats that the network takes."""
        if pixels.dtype != torch.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3:
            raise ShiftlabError(
                f"Images must be uint8 of shape N×H×W×3, not {pixels.dtype} of shape "
                f"{tuple(pixels.shape)}. Convert them first."
            )
        x = pixels.permute(0, 3, 1, 2).contiguous().float()
        if self.grey:
            red, green, blue = x.split(1, dim=1)
            x = 0.299 * red + 0.587 * green + 0.114 * blue  # Pillow's weights
        size = self.card["size"]
        if x.shape[2:] != (size, size):
            # Antialiasing changes nothing when enlarging, and is slower.
            shrinks = max(x.shape[2:]) > size
            x = F.interpolate(x, (size, size), mode="bilinear", antialias=shrinks)
        mean, std = self._normalisation(pixels.device)
        return x.sub_(mean).div_(std)

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    def arrays(self) -> tensorfile.Arrays:
        return {key: value.cpu().numpy() for key, value in self.module.state_dict().items()}

    def save(self, path: Path | str) -> None:
        tensorfile.write(Path(path), KIND, VERSION, self.arrays(), self.card)

    def _describe_input(self) -> None:
        """Note the input on the module as timm does, for code that sees the module alone."""
        card = self.card
        config = getattr(self.module, "pretrained_cfg", {}) | {
            "mean": tuple(card["mean"][: self._channels]),
            "std": tuple(card["std"][: self._channels]),
            "input_size": (self._channels, card["size"], card["size"]),
            "label_names": card.get("class_names"),
            "crop_pct": card.get("crop_pct"),
            "crop_mode": card.get("crop_mode"),
        }
        vars(self.module).update(pretrained_cfg=config, default_cfg=config)

    def _normalisation(self, device: torch.device) -> _Normalisation:
        """It is kept for each device, since a copy to a GPU makes the host wait."""

        def in_bytes(values: list[float]) -> Tensor:
            scaled = 255 * torch.tensor(values[: self._channels], device="cpu")
            return scaled.view(-1, 1, 1).to(device)

        if device not in self._normalisations:
            mean = in_bytes(self.card["mean"])
            std = in_bytes(self.card["std"])
            self._normalisations[device] = _Normalisation(mean, std)
        return self._normalisations[device]


def load(path: Path | str, device: torch.device | str = "cpu") -> Classifier:
    """Open one of shiftlab's own weights files."""
    arrays, info = tensorfile.read(Path(path), KIND, VERSION, CURE)
    card = cast(Card, info)
    module = build(card["architecture"], card["classes"], **card["options"])
    try:
        module.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
    except RuntimeError as error:
        raise ShiftlabError(
            f"The weights in {path} do not fit this version of {card['architecture']}. {CURE}"
        ) from error
    return Classifier(module.to(device), card)
