"""A snapshot of unfinished training: the weights, the optimiser and the losses so far."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError

KIND = "training"
VERSION = 1


@dataclass(frozen=True)
class Snapshot:
    path: Path
    key: str  # a digest of everything that the training depends on
    module: nn.Module
    optimizer: torch.optim.Optimizer

    def save(self, losses: Tensor) -> None:
        """Write the present state, after the steps that had these `losses`."""
        tensors = {f"weights/{name}": value for name, value in self.module.state_dict().items()}
        for name, parameter in self.module.named_parameters():
            for slot, value in self.optimizer.state.get(parameter, {}).items():
                tensors[f"optimizer/{name}/{slot}"] = value
        arrays = {name: value.cpu().numpy() for name, value in tensors.items()}
        arrays["losses"] = losses.cpu().numpy()
        tensorfile.write(self.path, KIND, VERSION, arrays, {"key": self.key})

    def restore(self) -> Tensor:
        """Load the saved state, and return the loss of each step already taken.

        There are none if the file is absent, damaged, or of another training.
        """
        try:
            arrays, info = tensorfile.read(self.path, KIND, VERSION, cure="")
        except ShiftlabError:
            return torch.zeros(0)
        if info["key"] != self.key:
            return torch.zeros(0)
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        weights = {name: tensors[f"weights/{name}"] for name in self.module.state_dict()}
        self.module.load_state_dict(weights)
        for name, parameter in self.module.named_parameters():
            prefix = f"optimizer/{name}/"
            for entry in tensors:
                if entry.startswith(prefix):
                    self._restore_slot(parameter, entry.removeprefix(prefix), tensors[entry])
        return tensors["losses"]

    def _restore_slot(self, parameter: nn.Parameter, slot: str, value: Tensor) -> None:
        if slot == "step":
            restored = torch.empty((), device=parameter.device)
        else:  # a fused optimiser needs its state in the memory layout of the parameter
            restored = torch.empty_like(parameter)
        self.optimizer.state[parameter][slot] = restored.copy_(value)
