"""What a model is: its network, its weights, its input and its training recipe."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from shiftlab.schema import Folded, Name, Precision, Strict, unrecorded


def _per_channel(value: object) -> object:
    """One number stands for all three channels."""
    return (value,) * 3 if isinstance(value, int | float) else value


Share = Annotated[float, Field(ge=0, le=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]
Mean = Annotated[tuple[Share, Share, Share], BeforeValidator(_per_channel)]
Std = Annotated[tuple[PositiveShare, PositiveShare, PositiveShare], BeforeValidator(_per_channel)]
Text = Annotated[str, Field(min_length=1)]

MIN_SIZE = 8  # pixels
MAX_SIZE = 1024


class Recipe(Strict):
    """How a model is trained. The defaults are those of the CFA paper's fine-tuning."""

    steps: PositiveInt | None = None
    epochs: PositiveInt | None = None
    batch_size: PositiveInt = 512
    micro_batch: PositiveInt | None = None  # images in one pass; gradients add up over a batch
    optimizer: Annotated[Literal["sgd", "nesterov", "adam", "adamw"], Folded] = "sgd"
    lr: PositiveFloat = 0.03
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 0
    clip: PositiveFloat | None = 1.0
    warmup: NonNegativeInt = 0  # steps, counted in the total
    schedule: Annotated[Literal["cosine", "step"], Folded] = "cosine"
    final_lr: NonNegativeFloat = 0  # where the cosine ends
    drops: tuple[PositiveInt, ...] = ()  # epochs after which the step schedule falls
    drop_factor: PositiveShare = 0.1
    crop: NonNegativeInt = 0  # pixels of zero padding before a random crop
    resized_crop: bool = False
    flip: bool = False
    augmix: bool = False
    rotation: Annotated[Literal["all", "one"], Folded] | None = None  # turns shown of each image
    rank: PositiveInt | None = unrecorded(None)  # of the update to each matrix; None trains all
    precision: Precision = "fp32"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.steps is None) == (self.epochs is None):
            raise ValueError("give its length as either `steps` or `epochs`.")
        if self.optimizer == "nesterov" and not self.momentum:
            raise ValueError("nesterov needs momentum. Raise `momentum`, or use sgd.")
        return self


class ModelSpec(Strict):
    """A model's keys, checked, with all that it inherits and all that follows from them."""

    name: Name
    label: Text
    architecture: str
    options: dict[str, JsonValue] = Field(default_factory=dict)
    weights: Text | None = None
    entry: str | None = unrecorded(None)  # of a file that holds several sets of weights
    checksum: str | None = None  # SHA-256 of the weights file
    source: Name  # the data set that it is trained on
    size: Annotated[int, Field(ge=MIN_SIZE, le=MAX_SIZE)]
    mean: Mean
    std: Std
    recipe: Recipe | None = None  # None: used as published
    trained: Text | None = None  # the recipe's result, as a file
    published_error: Annotated[float, Field(ge=0, le=100)] | None = None
    width: PositiveInt | None = None  # of the feature that the classifier reads
    parameters: PositiveInt | None = None  # roughly, to estimate downloads and disk
    official: bool = False  # whether it is a paper's model, unchanged
    origin: str  # where its weights come from, for captions
    fisher_images: PositiveInt = 2000  # the source images behind its Fisher information
    stats_images: PositiveInt | None = None  # those behind its source statistics; None is all

    @property
    def needs_training(self) -> bool:
        return self.recipe is not None and self.trained is None

    @field_validator("checksum")
    @classmethod
    def _is_sha256(cls, checksum: str | None) -> str | None:
        if checksum is None:
            return None
        digits = checksum.strip().lower().removeprefix("sha256:")
        if not re.fullmatch("[0-9a-f]{64}", digits):
            raise ValueError("give the file's SHA-256: the 64 characters that sha256sum prints.")
        return digits

    @model_validator(mode="after")
    def _can_be_made(self) -> Self:
        if self.weights is None and self.recipe is None:
            raise ValueError("give it `weights` to load, a `recipe` to train by, or both.")
        if self.trained and not self.recipe:
            raise ValueError("`trained` is the result of a `recipe`. Give that too.")
        if self.recipe and self.recipe.rank and not self.weights:
            raise ValueError("`recipe.rank` trains an update. Give it `weights` to start from.")
        if self.recipe and self.recipe.rotation and not self.architecture.endswith("_ttt"):
            raise ValueError(
                f"{self.architecture} has no rotation branch. Set `recipe.rotation` to null, "
                "or use resnet26_ttt or resnet18_ttt."
            )
        return self
