"""The trainings that a study has yet to do before its first run."""

from collections.abc import Iterator, Mapping

from shiftlab.models.spec import Recipe
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks

H100 = 67e12  # operations a second in fp32, at its published peak
MANY_IMAGES = 10**7
MANY_HOURS = 10
_ROTATED_VIEWS = {None: 0, "one": 1, "all": 4}


def pending(study: Study) -> dict[str, int]:
    """For each model that has yet to be trained, the images that it learns from, in every view."""
    tasks = Tasks(study)
    images = {}
    for model in study.used_models():
        spec = study.models.spec(model)
        if spec.needs_training and not study.store.find(tasks.training(model).key):
            assert spec.recipe is not None
            images[model] = _images(spec.recipe, study.data.count(spec.source, "train") or 0)
    return images


def notes(study: Study, images: Mapping[str, int]) -> Iterator[str]:
    """What the `pending` trainings amount to, and how to put off one that is long on any GPU."""
    if images:
        yield f"Before any run, training passes {sum(images.values()):,} images through the models."
    for model, count in images.items():
        if count > MANY_IMAGES and (hours := _least_hours(study, model, count)) > MANY_HOURS:
            roles = _roles_played(study, model)
            yield (
                f"Training {model} takes {hours:.0f} hours or more in fp32 on one H100, and every "
                f"result waits for it. It serves {', '.join(roles)}. To put it off, add "
                f"{', '.join(sorted(set(roles.values())))} to `scales.{study.name}.grid.skip`."
            )


def _images(recipe: Recipe, training_images: int) -> int:
    steps_an_epoch = training_images // recipe.batch_size
    steps = recipe.steps or steps_an_epoch * (recipe.epochs or 0)
    views = (3 if recipe.augmix else 1) + _ROTATED_VIEWS[recipe.rotation]
    return steps * recipe.batch_size * views


def _least_hours(study: Study, model: str, images: int) -> float:
    from shiftlab.study import footprint  # which imports torch

    forward = footprint.estimate(study.models.spec(model)).operations
    return images * 3 * forward / H100 / 3600  # the backward pass costs two forward ones


def _roles_played(study: Study, model: str) -> dict[str, str]:
    """The role that the model plays in each item that needs it."""
    return {
        item.name: role
        for item in study.items
        for role in study.roles_of(item)
        if study.bind(role) == model
    }
