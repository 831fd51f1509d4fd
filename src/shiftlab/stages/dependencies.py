"""The small files through which DVC sees what a stage depends on.

DVC cannot see into images, libraries or a user's imports, and it is slow to track many paths. So
these files hold digests of all that, and stay byte for byte the same while it does.
"""

from collections.abc import Iterable

from shiftlab.files import file_digest, value_digest, write_json
from shiftlab.keys.code import DECISIVE, DECODERS, TRAINS, Code, package_files, releases
from shiftlab.study.layout import Layout
from shiftlab.study.tasks import Tasks

_DRAWING_LIBRARIES = ("matplotlib", "pandas", "seaborn")
# What the stages before `figures` run, beside a method's own file.
_STAGE_CODE = (*TRAINS, "keys/syntax.py", "methods/source.py", "stages", "store", "study")


def write(tasks: Tasks, methods: Iterable[str]) -> None:
    """Write the files that every stage depends on, and those of these methods' stages."""
    study = tasks.study
    layout = study.layout
    pixels = {part.key.name: tasks.image_info(part).digest for part in tasks.parts()}
    layers = {model: study.layers_of(model) for model in study.measured_models()}
    write_json(layout.manifest("libraries"), _code_and_libraries(layout))
    write_json(layout.manifest("pixels"), pixels)
    write_json(layout.manifest("statistics"), layers)
    shared = digest_of_manifests(layout)
    for method in methods:
        write_json(layout.method_manifest(method), _method_manifest(tasks, method, shared))


def digest_of_manifests(layout: Layout) -> str:
    files = layout.manifests.glob("*.json")
    return value_digest({file.name: file_digest(file) for file in files})


def _code_and_libraries(layout: Layout) -> dict[str, str]:
    digests = {
        "releases": releases([*DECISIVE, *DECODERS, *_DRAWING_LIBRARIES]),
        "code": Code.of(_STAGE_CODE).digest,
    }
    if not layout.holds_the_package:  # so dvc.yaml cannot list its files
        digests["shiftlab"] = value_digest([file_digest(file) for file in package_files()])
    return digests


def _method_manifest(tasks: Tasks, method: str, manifests: str) -> dict[str, str]:
    """A method's runs and code, so that a change to another method's leaves its stage alone. It is
    empty for a method that no table needs."""
    runs = tasks.runs(method, every_setting=True)
    if not runs:
        return {}
    own = {f"{task.run.id} {task.numberings}" for task in runs}
    sources = {task.run.source_run.id for task in runs}
    return {
        "runs": value_digest(sorted(own | sources)),
        "manifests": manifests,
        **tasks.code_of(method).parts,
    }
