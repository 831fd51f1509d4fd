"""A snapshot of unfinished training: the weights, the optimiser and the losses so far."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError

KIND, VERSION = "training", 1


@dataclass(frozen=True)
class Snapshot:
    path: Path
    key: str  # a digest of everything that the training depends on
    module: nn.Module
    optimizer: torch.optim.Optimizer

    def save(self, losses: Tensor) -> None:
        tensors = {f"weights/{name}": value for name, value in self.module.state_dict().items()}
        for name, parameter in self.module.named_parameters():
            for slot, value in self.optimizer.state.get(parameter, {}).items():
                tensors[f"optimizer/{name}/{slot}"] = value
        arrays = {name: value.cpu().numpy() for name, value in tensors.items()}
        arrays["losses"] = losses.cpu().numpy()
        tensorfile.write(self.path, KIND, VERSION, arrays, {"key": self.key})

    def restore(self) -> Tensor:
        """The loss of each step already taken: none if the file is absent, damaged or stale."""
        try:
            arrays, info = tensorfile.read(self.path, KIND, VERSION, "")
        except ShiftlabError:
            return torch.zeros(0)
        if info["key"] != self.key:
            return torch.zeros(0)
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        weights = {name: tensors[f"weights/{name}"] for name in self.module.state_dict()}
        self.module.load_state_dict(weights)
        for entry, value in tensors.items():
            if entry.startswith("optimizer/"):
                _, name, slot = entry.split("/")
                parameter = self.module.get_parameter(name)
                # A fused optimiser needs its state in the memory layout of the parameter.
                like = torch.empty((), device=parameter.device) if slot == "step" else parameter
                self.optimizer.state[parameter][slot] = torch.empty_like(like).copy_(value)
        return tensors["losses"]
