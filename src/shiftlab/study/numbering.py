"""Which of a model's classes each of a target's is."""

from collections.abc import Sequence

import numpy as np

from shiftlab.data.classes import Classes, UnknownClass
from shiftlab.data.specs import Arrays, Folder
from shiftlab.engine.numbering import Numbering
from shiftlab.errors import ShiftlabError
from shiftlab.study.study import Study


def numbering(
    study: Study,
    model: str,
    known: Sequence[str],
    data: str,
    names: Sequence[str],
    labels: np.ndarray,
) -> Numbering:
    """`known` are the model's classes. `names` and `labels` are those of the target `data`."""
    classes = Classes.of(known, len(known))
    present = np.unique(labels)
    numbers = np.arange(len(names))  # of each of the target's classes, among the model's
    if list(names) != list(known):
        try:
            _, numbers[present] = classes.match([names[label] for label in present])
        except UnknownClass as unknown:
            if len(names) != len(known) or not _in_the_models_order(study, data, classes):
                raise ShiftlabError(
                    f"'{data}' has the class '{unknown.label}', which {model} does not know. "
                    f"{unknown.cure} If it only calls the model's classes by other names, list "
                    "them in the model's order as its `classes`."
                ) from None
    if len(set(numbers[present])) < len(present):
        raise ShiftlabError(f"Two classes of '{data}' mean the same class of {model}. Merge them.")

    among = None
    allowed = study.data.among(data)
    if allowed == "present":
        allowed = [known[number] for number in numbers[present]]
    if allowed is not None:
        place = f"datasets.{data}.among"
        among = classes.subset(allowed, place)
        if outside := [names[label] for label in present if numbers[label] not in among]:
            raise ShiftlabError(f"{place} lacks '{outside[0]}', which some images have. Add it.")

    is_renumbered = (numbers[present] != present).any() or len(names) != len(known)
    return Numbering(tuple(known), tuple(numbers.tolist()) if is_renumbered else None, among)


def _in_the_models_order(study: Study, data: str, classes: Classes) -> bool:
    """Whether the user has said so, or the set numbers its classes and the model has no names."""
    spec = study.data.spec(study.data.lineage(data)[-1])
    if isinstance(spec, Folder):
        return spec.classes is not None
    return not classes.named or (isinstance(spec, Arrays) and spec.classes is not None)
