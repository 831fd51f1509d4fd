"""CMA-ES, with random numbers of its own and a state that can be saved."""

from typing import Any

import numpy as np

from shiftlab.methods.core.randomness import all_seeded


class Search:
    """From mean 0 and step size 1. Its state is the costs that it was told, since replaying them
    rebuilds it. On other hardware its eigendecomposition, and so its draws, may differ."""

    def __init__(self, first: np.ndarray, population: int, seed: int) -> None:
        import cma  # it takes a second, which only this search should cost

        self.winner, self.seed = first, seed
        self.told: list[list[float]] = []
        options = {"popsize": population, "seed": np.nan, "verbose": -9}
        with all_seeded(seed, 0):
            self.strategy = cma.CMAEvolutionStrategy(np.zeros(len(first)), 1, options)

    def ask(self) -> list[np.ndarray]:
        """New candidates, and the last winner."""
        with all_seeded(self.seed, 1 + len(self.told)):
            self.asked = [*self.strategy.ask(), self.winner]
        return self.asked

    def tell(self, costs: list[float]) -> None:
        with all_seeded(self.seed, 1 + len(self.told)):
            self.strategy.tell(self.asked, costs)
        self.winner = self.asked[int(np.argmin(costs))]
        self.told.append(costs)

    def state_dict(self) -> dict[str, Any]:
        return {"told": self.told}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for costs in state["told"]:
            self.ask()
            self.tell(costs)


class FixedSearch(Search):
    """The rule of the reference traces: in turn t, entry i of candidate k is sin(k i + t)."""

    def __init__(self, first: np.ndarray, population: int, seed: int) -> None:
        self.winner, self.told = 0 * first, []
        self.phases = np.outer(np.arange(1, population + 1), np.arange(1, len(first) + 1))

    def ask(self) -> list[np.ndarray]:
        self.asked = [*np.sin(self.phases + len(self.told)), self.winner]
        return self.asked

    def tell(self, costs: list[float]) -> None:
        self.winner = self.asked[int(np.argmin(costs))]
        self.told.append(costs)
