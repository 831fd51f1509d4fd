"""A network together with its card, and the file that holds both."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.models.nets.architectures import build
from shiftlab.models.weights.card import CURE, KIND, VERSION, Card


@dataclass
class Classifier:
    module: nn.Module
    card: Card

    def __post_init__(self) -> None:
        size = self.card["size"]
        self.grey = self.card.get("options", {}).get("in_chans") == 1
        channels = 1 if self.grey else 3
        config = getattr(self.module, "pretrained_cfg", {}) | {
            "mean": tuple(self.card["mean"][:channels]),
            "std": tuple(self.card["std"][:channels]),
            "input_size": (channels, size, size),
            "label_names": self.card.get("class_names"),
        }
        config |= {key: self.card.get(key) for key in ("crop_pct", "crop_mode")}
        vars(self.module).update(pretrained_cfg=config, default_cfg=config)
        self.module.eval()
        mean, std = (torch.tensor(config[key]).view(-1, 1, 1) for key in ("mean", "std"))
        self.costs: dict[object, Any] = {}  # memory and FLOPs, as runs have measured them
        self._affine = {torch.device("cpu"): (255 * mean, 255 * std)}

    def preprocess(self, pixels: Tensor) -> Tensor:
        """N×H×W×3 bytes, on any device, as the N×C×size×size floats that the network takes."""
        if pixels.dtype != torch.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3:
            raise ShiftlabError(
                f"Images must be uint8 of shape N×H×W×3, not {pixels.dtype} of shape "
                f"{tuple(pixels.shape)}. Convert them first."
            )
        size, device = self.card["size"], pixels.device
        x = pixels.permute(0, 3, 1, 2).contiguous().float()
        if self.grey:  # Pillow's weights
            x = 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]
        if x.shape[2:] != (size, size):
            # Antialiasing changes nothing when enlarging, and is slower.
            x = F.interpolate(x, (size, size), mode="bilinear", antialias=max(x.shape[2:]) > size)
        if device not in self._affine:
            mean, std = self._affine[torch.device("cpu")]
            self._affine[device] = (mean.to(device), std.to(device))
        mean, std = self._affine[device]
        return x.sub_(mean).div_(std)

    @property
    def device(self) -> torch.device:
        return next(self.module.parameters()).device

    def arrays(self) -> tensorfile.Arrays:
        return {key: value.cpu().numpy() for key, value in self.module.state_dict().items()}

    def save(self, path: Path | str) -> None:
        tensorfile.write(Path(path), KIND, VERSION, self.arrays(), self.card)


def load(path: Path | str, device: torch.device | str = "cpu") -> Classifier:
    arrays, card = tensorfile.read(Path(path), KIND, VERSION, CURE)
    module = build(card["architecture"], card["classes"], **card["options"])
    try:
        module.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
    except RuntimeError as error:
        raise ShiftlabError(
            f"The weights in {path} do not fit this version of {card['architecture']}. {CURE}"
        ) from error
    return Classifier(module.to(device), card)
