"""The supervised yardstick of the NHL paper's Figure S2."""

from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core.gradient import ParameterGroup
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.settings import Rate
from shiftlab.methods.core.stem import StemMethod


class Oracle(StemMethod):
    r"""The oracle adapts NHL's layers with the **target's true labels**.

    $$L = -\frac{1}{B} \sum_i \ln p_i[y_i]$$

    The first convolution follows this gradient at `stem_lr`, in place of the Hebbian rule. As in
    NHL, a batch is predicted after its update, so the error is a training error. The oracle
    shows what good first-layer filters look like, and is no competitor of the other methods.
    """

    class Settings(StemMethod.Settings):
        stem_lr: Rate = 1e-3

    title = "Oracle"
    needs_labels = True

    def parameter_groups(self) -> list[ParameterGroup]:
        stem_group = {"params": [self.stem.weight], "lr": self.settings.stem_lr}
        return [stem_group, *super().parameter_groups()]

    def loss(self, batch: Batch) -> Tensor:
        assert batch.labels is not None
        return F.cross_entropy(batch.logits, batch.labels)
