"""The built-in models, and the usual normalisations."""

from pathlib import Path
from typing import Any

import yaml

Fields = dict[str, Any]  # a model's keys, as `models` in params.yaml has them

HALF: Fields = {"mean": 0.5, "std": 0.5}
IMAGENET: Fields = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}

# Every command reads this file, and the parser in C is many times faster than any in Python.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SECTIONS = yaml.load(Path(__file__).with_suffix(".yaml").read_bytes(), _LOADER)

PUBLISHED: dict[str, Fields] = _SECTIONS["papers"]
FROM_SCRATCH: dict[str, Fields] = _SECTIONS["from_scratch"]
BUILT_IN: dict[str, Fields] = PUBLISHED | _SECTIONS["real"] | _SECTIONS["tiny"]
