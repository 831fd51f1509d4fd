"""The entries of `builtin.yaml`, as written there. `kinds.parse` checks them."""

from pathlib import Path
from typing import Any

import yaml

Keys = dict[str, Any]  # of one data set

# Every command reads this file as it starts, and libyaml's parser is many times the faster.
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_SECTIONS = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), _LOADER)

OFFICIAL: dict[str, Keys] = _SECTIONS["official"]
BUILT_IN: dict[str, Keys] = OFFICIAL | _SECTIONS["generated"]
IMAGENET_C_HELD_OUT: Keys = _SECTIONS["imagenet_c_held_out"]
