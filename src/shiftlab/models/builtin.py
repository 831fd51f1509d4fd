"""The built-in models, and the usual normalisations."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

Fields = dict[str, Any]

_KNOWN = YAML(typ="safe").load(Path(__file__).with_suffix(".yaml"))
HALF, IMAGENET = _KNOWN["half"], _KNOWN["imagenet"]
PUBLISHED, FROM_SCRATCH = _KNOWN["papers"], _KNOWN["from_scratch"]
BUILT_IN: dict[str, Fields] = PUBLISHED | _KNOWN["real"] | _KNOWN["tiny"]
