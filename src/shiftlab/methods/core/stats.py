"""The pass over the source data that measures a model's `SourceStats`."""

from collections.abc import Iterable

from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import inputs
from shiftlab.methods.core.copying import copied
from shiftlab.methods.core.fisher import Fisher
from shiftlab.methods.core.layers import find, pooled
from shiftlab.methods.core.maths import bounded
from shiftlab.methods.core.moments import SourceStats, weights_digest
from shiftlab.methods.core.network import Network
from shiftlab.methods.core.precision import own_modes
from shiftlab.methods.core.sums import PowerSums


def source_stats(
    model: nn.Module,
    batches: Iterable[tuple[Tensor, Tensor]],
    *,
    fisher_images: int = 2000,
    precision: str = "fp32",
    checkpoint: str = "",
    data: str = "",
    layers: Iterable[str] = (),
) -> SourceStats:
    """Pass once over `batches` of (images, labels), in memory that does not grow with them.

    The Fisher information comes from the first `fisher_images` images, which cost a backward
    pass each and should be shuffled. `checkpoint` and `data` name the model and the images in the
    file. `layers` names inner layers to describe too, at the cost of a second pass.
    """
    if not isinstance(fisher_images, int) or fisher_images < 0:
        raise ShiftlabError(f"fisher_images is {fisher_images!r}. Give a whole number, 0 or more.")
    with own_modes():
        network = Network(copied(model), precision, original=model)
    with own_modes(), network.arithmetic():
        fisher = Fisher(network, fisher_images)
        f_sums = PowerSums(with_covariance=True)
        h_sums = PowerSums()
        layer_sums = {name: PowerSums() for name in find(model, layers)}

        for batch in batches:
            images, labels = _admit(network, batch)
            f = network(images).features.double()
            f_sums.add(f, labels, network.classes)
            h_sums.add(bounded(f), labels, network.classes)
            if layer_sums:
                # Inner layers get a pass of their own, so they change no other statistic's bits.
                outputs = network(images, layers=list(layer_sums)).layers
                for name, output in outputs.items():
                    layer_sums[name].add(pooled(model, output).double(), labels, network.classes)
            fisher.add(images)

        if f_sums.n == 0:
            raise ShiftlabError(
                "The source batches are empty. Give at least one; a generator can be used once."
            )
        if not f_sums.powers.isfinite().all():
            raise ShiftlabError("The model's features hold NaN or infinity. Check its weights.")
        return SourceStats(
            moments=h_sums.moments(),
            class_means=h_sums.class_means(),
            raw_moments=f_sums.moments(),
            raw_class_means=f_sums.class_means(),
            covariance=f_sums.covariance(),
            counts=f_sums.counts.cpu(),
            fisher=fisher.mean(),
            digest=weights_digest(model),
            checkpoint=checkpoint,
            precision=network.precision,
            layers={name: sums.mean_and_std() for name, sums in layer_sums.items()},
            data=data,
            fed=inputs.recorded(model),
        )


def _admit(network: Network, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """A batch's images and labels, checked and on the device. The first also probes the network."""
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise ShiftlabError("Each source batch must be a pair. Give (images, labels).")
    images, labels = batch
    images = network.admit(images)
    if not network.probed:
        network.probe(images)
    return images, network.admit_labels(labels, len(images))
