"""Settings are checked strictly, and each fault names its place."""

import math

import pytest

from shiftlab.errors import ShiftlabError
from shiftlab.schema import Name, Strict, unrecorded


class Settings(Strict):
    method: Name
    rate: float = 0.1
    warm_start: bool = unrecorded(False)


def test_a_name_is_read_as_it_was_meant():
    assert Settings.parse({"method": " SHOT-IM"}).method == "shot_im"


def test_an_unrecorded_default_is_left_out_of_dumps():
    assert "warm_start" not in Settings(method="tent").model_dump()
    assert "warm_start" in Settings(method="tent", warm_start=True).model_dump()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"method": "tent", "rte": 1}, "own: unknown key 'rte'. Did you mean 'rate'"),
        ({"method": "tent", "rate": True}, "own: 'rate' is not a switch"),
        ({"method": "tent", "rate": math.nan}, "own.rate: should be a finite number"),
        ({"method": "2tent"}, "own.method: '2tent' is not a name"),
    ],
)
def test_a_fault_names_its_place(values, message):
    with pytest.raises(ShiftlabError, match=message):
        Settings.parse(values, place="own")


def test_all_faults_are_reported_at_once():
    with pytest.raises(ShiftlabError) as refusal:
        Settings.parse({"rate": "fast"})
    first, second = str(refusal.value).splitlines()
    assert first.startswith("method: ")
    assert second.startswith("rate: ")
