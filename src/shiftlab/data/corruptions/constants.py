"""The constants of CIFAR-C (32 px) and ImageNet-C (224 px), one entry for each severity.

They are those of the generators in github.com/hendrycks/robustness (Apache-2.0). Each entry holds
the arguments of the operation of the same name, in order.
"""

from typing import Any

from shiftlab.errors import ShiftlabError, suggest

FAMILIES = {
    "noise": ("gaussian_noise", "shot_noise", "impulse_noise"),
    "blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    "weather": ("snow", "frost", "fog", "brightness"),
    "digital": ("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
}
CORRUPTIONS = tuple(name for family in FAMILIES.values() for name in family)
# The benchmark sets these aside for choosing settings. shiftlab generates all but spatter.
HELD_OUT = ("speckle_noise", "gaussian_blur", "saturate", "spatter")
ALL = (*CORRUPTIONS, *HELD_OUT)

Table = dict[str, list[Any]]


def _times(length: int, rows: list[tuple[float, ...]]) -> list[tuple[float, ...]]:
    return [tuple(length * value for value in row) for row in rows]


# fmt: off
_SMALL: Table = {
    # Severities 6 to 8 are ours: they stand to the fifth as the CFA paper's do at 224 px.
    "gaussian_noise": [0.04, 0.06, 0.08, 0.09, 0.10, 0.13, 0.16, 0.18],
    "shot_noise": [500, 250, 100, 75, 50],
    "impulse_noise": [0.01, 0.02, 0.03, 0.05, 0.07],
    "defocus_blur": [(0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1)],
    "glass_blur": [(0.05, 1, 1), (0.25, 1, 1), (0.4, 1, 1), (0.25, 1, 2), (0.4, 1, 2)],
    "motion_blur": [(6, 1), (6, 1.5), (6, 2), (8, 2), (9, 2.5)],
    "zoom_blur": [(0.01, 7), (0.01, 12), (0.01, 16), (0.01, 21), (0.01, 26)],
    "snow": [
        (0.1, 0.2, 1, 0.6, 8, 3, 0.95),
        (0.1, 0.2, 1, 0.5, 10, 4, 0.9),
        (0.15, 0.3, 1.75, 0.55, 10, 4, 0.9),
        (0.25, 0.3, 2.25, 0.6, 12, 6, 0.85),
        (0.3, 0.3, 1.25, 0.65, 14, 12, 0.8),
    ],
    "frost": [(1, 0.2, 5), (1, 0.3, 5), (0.9, 0.4, 5), (0.85, 0.4, 5), (0.75, 0.45, 5)],
    "fog": [(0.2, 3), (0.5, 3), (0.75, 2.5), (1, 2), (1.5, 1.75)],
    "brightness": [0.05, 0.1, 0.15, 0.2, 0.3],
    "contrast": [0.75, 0.5, 0.4, 0.3, 0.15],
    "elastic_transform": _times(32, [
        (0, 0, 0.08), (0.05, 0.2, 0.07), (0.08, 0.06, 0.06), (0.1, 0.04, 0.05), (0.1, 0.03, 0.03),
    ]),
    "pixelate": [0.95, 0.9, 0.85, 0.75, 0.65],
    "jpeg_compression": [80, 65, 58, 50, 40],
    "speckle_noise": [0.06, 0.1, 0.12, 0.16, 0.2],
    "gaussian_blur": [0.4, 0.6, 0.7, 0.8, 1],
    "saturate": [(0.3, 0), (0.1, 0), (1.5, 0), (2, 0.1), (2.5, 0.2)],
}

_LARGE: Table = {
    # Severities 6 to 8 are the CFA paper's.
    "gaussian_noise": [0.08, 0.12, 0.18, 0.26, 0.38, 0.5, 0.6, 0.7],
    "shot_noise": [60, 25, 12, 5, 3],
    "impulse_noise": [0.03, 0.06, 0.09, 0.17, 0.27],
    "defocus_blur": [(3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)],
    "glass_blur": [(0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2)],
    "motion_blur": [(10, 3), (15, 5), (15, 8), (15, 12), (20, 15)],
    "zoom_blur": [(0.01, 12), (0.01, 16), (0.02, 11), (0.02, 13), (0.03, 11)],
    "snow": [
        (0.1, 0.3, 3, 0.5, 10, 4, 0.8),
        (0.2, 0.3, 2, 0.5, 12, 4, 0.7),
        (0.55, 0.3, 4, 0.9, 12, 8, 0.7),
        (0.55, 0.3, 4.5, 0.85, 12, 8, 0.65),
        (0.55, 0.3, 2.5, 0.85, 12, 12, 0.55),
    ],
    "frost": [(1, 0.4, 1), (0.8, 0.6, 1), (0.7, 0.7, 1), (0.65, 0.7, 1), (0.6, 0.75, 1)],
    "fog": [(1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4)],
    "brightness": [0.1, 0.2, 0.3, 0.4, 0.5],
    "contrast": [0.4, 0.3, 0.2, 0.1, 0.05],
    # 244 is the generator's slip for 224, and the published images were made with it.
    "elastic_transform": _times(244, [
        (2, 0.7, 0.1), (2, 0.08, 0.2), (0.05, 0.01, 0.02), (0.07, 0.01, 0.02), (0.12, 0.01, 0.02),
    ]),
    "pixelate": [0.6, 0.5, 0.4, 0.3, 0.25],
    "jpeg_compression": [25, 18, 15, 10, 7],
    "speckle_noise": [0.15, 0.2, 0.35, 0.45, 0.6],
    "gaussian_blur": [1, 2, 3, 4, 6],
    "saturate": [(0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2)],
}
# fmt: on

# For small images under shifts as strong as ImageNet-C's: its intensities, and CIFAR-C's lengths.
_INTENSITIES = ("fog", "brightness", "contrast", "jpeg_compression", "speckle_noise", "saturate")
_HYBRID: Table = {
    **_SMALL,
    **{name: _LARGE[name] for name in (*FAMILIES["noise"], *_INTENSITIES)},
    "frost": [(keep, amount, 5) for keep, amount, _ in _LARGE["frost"]],
}

_TABLES = {"32": _SMALL, "224": _LARGE, "hybrid": _HYBRID}


def parameters(name: str, severity: int, constants: str | int) -> tuple[Any, ...]:
    """The arguments of one corruption at one severity."""
    if (table := _TABLES.get(str(constants))) is None:
        raise ShiftlabError(f"Unknown constants '{constants}'. Choose from: {', '.join(_TABLES)}.")
    if name not in table:
        raise ShiftlabError(f"Unknown corruption '{name}'. {suggest(name, CORRUPTIONS)}")
    if severity not in range(1, len(table[name]) + 1):
        raise ShiftlabError(
            f"{name} has no severity {severity!r} with the '{constants}' constants. "
            f"Choose one from 1 to {len(table[name])}."
        )
    row = table[name][severity - 1]
    return row if isinstance(row, tuple) else (row,)
