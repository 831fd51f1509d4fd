"""The code behind each kind of work in a study."""

from functools import cache

from shiftlab.methods import catalog as method_catalog
from shiftlab.models.nets import catalog as net_catalog
from shiftlab.store.code import Code
from shiftlab.store.parts import reading
from shiftlab.study.study import Study

_LOAD = "shiftlab.models.checkpoint:load"
_FINETUNE = "shiftlab.engine.training.finetune"


class Codes:
    def __init__(self, study: Study) -> None:
        self.study, self._of = study, cache(Code.of)
        self.reading = cache(lambda data: reading(study.data, data))

    def training(self, model: str) -> Code:
        return self._of(f"{_FINETUNE}:produce") + self._network(model)

    def scoring(self, model: str) -> Code:
        return self._of(f"{_FINETUNE}:error", _LOAD) + self._network(model)

    def measuring(self, model: str) -> Code:
        return self._of("shiftlab.engine.passes:measure", _LOAD) + self._network(model)

    def running(self, method: str, model: str) -> Code:
        return (
            self._of("shiftlab.engine.execute:execute", _LOAD)
            + self.method(method)
            + self._network(model)
        )

    def method(self, name: str) -> Code:
        self.study.method(name)  # a user's file may say where its imports are, as it is run
        return self._of(self.study.own_file(name) or method_catalog.address(name))

    def _network(self, model: str) -> Code:
        return self._of(*net_catalog.addresses(self.study.models.spec(model).architecture))
