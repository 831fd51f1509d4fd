"""The means and totals that a method reports about its stream."""

from torch import Tensor


class Tallies:
    """Running sums by name. They stay on the device, so adding to one never waits for a GPU."""

    _totals: dict[str, Tensor | float]
    _sizes: dict[str, int]  # how many values are in each total that is reported as a mean
    _stepped: bool  # whether the current batch has led to an update

    def tally(self, name: str, values: Tensor) -> None:
        """Report the stream's mean of `values`: for a filter's mask, the share that passed."""
        self.count(name, values.detach().sum())
        self._sizes[name] = self._sizes.get(name, 0) + values.numel()

    def count(self, name: str, amount: Tensor | float = 1) -> None:
        """Report a total over the stream."""
        self._totals[name] = self._totals.get(name, 0) + amount

    def mark_stepped(self) -> None:
        """Note that the current batch changed the method's weights or state."""
        self._stepped = True

    def diagnostics(self) -> dict[str, float]:
        """`stepped`, the share of batches that led to an update, and the method's own tallies."""
        report = {}
        for name, total in self._totals.items():
            size = self._sizes.get(name, 1)
            report[name] = float(total) / max(size, 1)
        return report

    @property
    def _batches_so_far(self) -> int:
        return self._sizes["stepped"]

    def _clear_tallies(self) -> None:
        self._totals = {"stepped": 0}
        self._sizes = {"stepped": 0}

    def _tally_batch(self) -> None:
        if self._stepped:
            self.count("stepped")
        self._sizes["stepped"] += 1
