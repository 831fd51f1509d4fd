"""CMA-ES, with random numbers of its own and a state that can be saved."""

from typing import Any

import numpy as np

from shiftlab.methods.core.randomness import all_seeded


class Search:
    """CMA-ES from mean 0 and step size 1, in which the last winner competes again.

    The saved state is the costs that the search was told, since replaying them rebuilds the rest.
    On other hardware the eigendecomposition, and so the draws, may differ.
    """

    def __init__(self, first: np.ndarray, population: int, seed: int) -> None:
        """`first` stands in for the last winner in the first generation."""
        import cma  # importing it takes a second, which only this search should cost

        self.winner = first
        self.seed = seed
        self.told: list[list[float]] = []  # the costs of each generation so far
        options = {
            "popsize": population,
            "seed": np.nan,  # cma then leaves NumPy's generator as `all_seeded` set it
            "verbose": -9,
        }
        with all_seeded(seed, 0):
            self.strategy = cma.CMAEvolutionStrategy(np.zeros(len(first)), 1, options)

    def ask(self) -> list[np.ndarray]:
        """The new candidates, followed by the last winner."""
        with all_seeded(self.seed, 1 + len(self.told)):
            self.candidates = [*self.strategy.ask(), self.winner]
        return self.candidates

    def tell(self, costs: list[float]) -> None:
        """Learn from the cost of each candidate that `ask` gave."""
        with all_seeded(self.seed, 1 + len(self.told)):
            self.strategy.tell(self.candidates, costs)
        self._end_generation(costs)

    def state_dict(self) -> dict[str, Any]:
        return {"told": self.told}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for costs in state["told"]:
            self.ask()
            self.tell(costs)

    def _end_generation(self, costs: list[float]) -> None:
        self.winner = self.candidates[int(np.argmin(costs))]
        self.told.append(costs)


class FixedSearch(Search):
    """The reference traces' rule: in generation t, entry i of candidate k is sin(k i + t)."""

    def __init__(self, first: np.ndarray, population: int, seed: int) -> None:
        self.winner = 0 * first
        self.told = []
        k = np.arange(1, population + 1)
        i = np.arange(1, len(first) + 1)
        self.phases = np.outer(k, i)

    def ask(self) -> list[np.ndarray]:
        t = len(self.told)
        self.candidates = [*np.sin(self.phases + t), self.winner]
        return self.candidates

    def tell(self, costs: list[float]) -> None:
        self._end_generation(costs)
