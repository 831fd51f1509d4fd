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
CORRUPTIONS = (*FAMILIES["noise"], *FAMILIES["blur"], *FAMILIES["weather"], *FAMILIES["digital"])

# The benchmark sets these aside for choosing settings. shiftlab generates all but spatter.
GENERATED_HELD_OUT = ("speckle_noise", "gaussian_blur", "saturate")
HELD_OUT = (*GENERATED_HELD_OUT, "spatter")

ALL = (*CORRUPTIONS, *HELD_OUT)  # a corruption's place here is part of its images' seeds

TOP_SEVERITY = 5
TOP_NOISE_SEVERITY = 8  # of Gaussian noise alone

Table = dict[str, list[Any]]  # for each severity, a number or a tuple of numbers


def _in_pixels(side: int, rows: list[tuple[float, float, float]]) -> list[tuple[float, ...]]:
    """The elastic transform's lengths, which the generators give as shares of the image's side."""
    return [(side * alpha, side * sigma, side * jitter) for alpha, sigma, jitter in rows]


_CIFAR: Table = {
    # Severities 6 to 8 are ours: they stand to the fifth as the CFA paper's do at 224 px.
    "gaussian_noise": [0.04, 0.06, 0.08, 0.09, 0.10, 0.13, 0.16, 0.18],
    "shot_noise": [500, 250, 100, 75, 50],
    "impulse_noise": [0.01, 0.02, 0.03, 0.05, 0.07],
    # radius, softness
    "defocus_blur": [(0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1)],
    # sigma, reach, passes
    "glass_blur": [(0.05, 1, 1), (0.25, 1, 1), (0.4, 1, 1), (0.25, 1, 2), (0.4, 1, 2)],
    # radius, sigma
    "motion_blur": [(6, 1), (6, 1.5), (6, 2), (8, 2), (9, 2.5)],
    # step, count
    "zoom_blur": [(0.01, 7), (0.01, 12), (0.01, 16), (0.01, 21), (0.01, 26)],
    # mean, deviation, zoom, threshold, radius, sigma, keep
    "snow": [
        (0.1, 0.2, 1, 0.6, 8, 3, 0.95),
        (0.1, 0.2, 1, 0.5, 10, 4, 0.9),
        (0.15, 0.3, 1.75, 0.55, 10, 4, 0.9),
        (0.25, 0.3, 2.25, 0.6, 12, 6, 0.85),
        (0.3, 0.3, 1.25, 0.65, 14, 12, 0.8),
    ],
    # keep, amount, shrink
    "frost": [(1, 0.2, 5), (1, 0.3, 5), (0.9, 0.4, 5), (0.85, 0.4, 5), (0.75, 0.45, 5)],
    # amount, decay
    "fog": [(0.2, 3), (0.5, 3), (0.75, 2.5), (1, 2), (1.5, 1.75)],
    "brightness": [0.05, 0.1, 0.15, 0.2, 0.3],
    "contrast": [0.75, 0.5, 0.4, 0.3, 0.15],
    # alpha, sigma, jitter
    "elastic_transform": _in_pixels(
        32,
        [(0, 0, 0.08), (0.05, 0.2, 0.07), (0.08, 0.06, 0.06), (0.1, 0.04, 0.05), (0.1, 0.03, 0.03)],
    ),
    "pixelate": [0.95, 0.9, 0.85, 0.75, 0.65],
    "jpeg_compression": [80, 65, 58, 50, 40],
    "speckle_noise": [0.06, 0.1, 0.12, 0.16, 0.2],
    "gaussian_blur": [0.4, 0.6, 0.7, 0.8, 1],
    # factor, offset
    "saturate": [(0.3, 0), (0.1, 0), (1.5, 0), (2, 0.1), (2.5, 0.2)],
}

_IMAGENET: Table = {
    # Severities 6 to 8 are the CFA paper's.
    "gaussian_noise": [0.08, 0.12, 0.18, 0.26, 0.38, 0.5, 0.6, 0.7],
    "shot_noise": [60, 25, 12, 5, 3],
    "impulse_noise": [0.03, 0.06, 0.09, 0.17, 0.27],
    # radius, softness
    "defocus_blur": [(3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)],
    # sigma, reach, passes
    "glass_blur": [(0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2)],
    # radius, sigma
    "motion_blur": [(10, 3), (15, 5), (15, 8), (15, 12), (20, 15)],
    # step, count
    "zoom_blur": [(0.01, 12), (0.01, 16), (0.02, 11), (0.02, 13), (0.03, 11)],
    # mean, deviation, zoom, threshold, radius, sigma, keep
    "snow": [
        (0.1, 0.3, 3, 0.5, 10, 4, 0.8),
        (0.2, 0.3, 2, 0.5, 12, 4, 0.7),
        (0.55, 0.3, 4, 0.9, 12, 8, 0.7),
        (0.55, 0.3, 4.5, 0.85, 12, 8, 0.65),
        (0.55, 0.3, 2.5, 0.85, 12, 12, 0.55),
    ],
    # keep, amount, shrink
    "frost": [(1, 0.4, 1), (0.8, 0.6, 1), (0.7, 0.7, 1), (0.65, 0.7, 1), (0.6, 0.75, 1)],
    # amount, decay
    "fog": [(1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4)],
    "brightness": [0.1, 0.2, 0.3, 0.4, 0.5],
    "contrast": [0.4, 0.3, 0.2, 0.1, 0.05],
    # alpha, sigma, jitter
    "elastic_transform": _in_pixels(
        244,  # the generator's slip for 224, with which the published images were made
        [(2, 0.7, 0.1), (2, 0.08, 0.2), (0.05, 0.01, 0.02), (0.07, 0.01, 0.02), (0.12, 0.01, 0.02)],
    ),
    "pixelate": [0.6, 0.5, 0.4, 0.3, 0.25],
    "jpeg_compression": [25, 18, 15, 10, 7],
    "speckle_noise": [0.15, 0.2, 0.35, 0.45, 0.6],
    "gaussian_blur": [1, 2, 3, 4, 6],
    # factor, offset
    "saturate": [(0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2)],
}

# For small images under shifts as strong as ImageNet-C's: its intensities, and CIFAR-C's lengths.
_SET_BY_INTENSITY = (
    *FAMILIES["noise"],
    "fog",
    "brightness",
    "contrast",
    "jpeg_compression",
    "speckle_noise",
    "saturate",
)
_CIFAR_FROST_SHRINK = 5
_HYBRID: Table = {
    **_CIFAR,
    **{name: _IMAGENET[name] for name in _SET_BY_INTENSITY},
    "frost": [(keep, amount, _CIFAR_FROST_SHRINK) for keep, amount, _ in _IMAGENET["frost"]],
}

_TABLES = {"32": _CIFAR, "224": _IMAGENET, "hybrid": _HYBRID}


def parameters(name: str, severity: int, constants: str | int) -> tuple[Any, ...]:
    """The arguments of one corruption at one severity."""
    table = _TABLES.get(str(constants))
    if table is None:
        raise ShiftlabError(f"Unknown constants '{constants}'. Choose from: {', '.join(_TABLES)}.")
    if name not in table:
        raise ShiftlabError(f"Unknown corruption '{name}'. {suggest(name, CORRUPTIONS)}")
    top = len(table[name])
    if severity not in range(1, top + 1):
        raise ShiftlabError(
            f"{name} has no severity {severity!r} with the '{constants}' constants. "
            f"Choose one from 1 to {top}."
        )
    entry = table[name][severity - 1]
    return entry if isinstance(entry, tuple) else (entry,)
