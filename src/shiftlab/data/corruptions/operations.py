"""Each corruption's operation, by name.

An operation takes uint8 images (N x H x W x 3), one generator for each image, and its constants.
It returns values on the scale of 0 to 255, which the caller clips and truncates.
"""

from collections.abc import Callable

from numpy.typing import NDArray

from shiftlab.data.corruptions import blur, digital, noise, weather

OPERATIONS: dict[str, Callable[..., NDArray]] = {
    "gaussian_noise": noise.gaussian_noise,
    "shot_noise": noise.shot_noise,
    "impulse_noise": noise.impulse_noise,
    "speckle_noise": noise.speckle_noise,
    "defocus_blur": blur.defocus_blur,
    "glass_blur": blur.glass_blur,
    "motion_blur": blur.motion_blur,
    "zoom_blur": blur.zoom_blur,
    "gaussian_blur": blur.gaussian_blur,
    "snow": weather.snow,
    "frost": weather.frost,
    "fog": weather.fog,
    "brightness": weather.brightness,
    "contrast": digital.contrast,
    "elastic_transform": digital.elastic_transform,
    "pixelate": digital.pixelate,
    "jpeg_compression": digital.jpeg_compression,
    "saturate": digital.saturate,
}
