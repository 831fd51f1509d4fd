"""NEO: Murphy et al., 2025."""

from torch import Tensor

from shiftlab.methods.core.freezing import shift_features
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.network import Network
from shiftlab.methods.core.settings import ShareReplaced


class NEO(Method):
    r"""NEO changes no weight. It centres the features on their mean over the stream so far.

    $$m \leftarrow (1 - \alpha)\, m + \alpha \bar f, \qquad z = \mathrm{head}(f - m)$$

    $\bar f$ is the batch's mean feature, and $m$ starts at zero. $\alpha$ is the batch's share of
    all images seen, or `stats_momentum` if that is set, as it is for a continual stream.
    """

    class Settings(Method.Settings):
        stats_momentum: ShareReplaced | None = None

    title = "NEO"

    def start(self) -> None:
        self.m = self.constant(0.0)
        self.seen = 0  # images

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        f = self.predict(images).features
        self.seen += len(f)
        alpha = self.settings.stats_momentum
        if alpha is None:
            alpha = len(f) / self.seen
        self.m = self.m.lerp(f.mean(0), alpha)
        self.mark_stepped()
        return self.apply_head(f - self.m)

    def predict_only(self, images: Tensor) -> Tensor:
        f = self.predict(images).features
        return self.apply_head(f - self.m)

    def features(self, images: Tensor) -> Tensor:
        return super().features(images) - self.m

    def freeze_into(self, twin: Network) -> None:
        shift_features(twin, -self.m)
