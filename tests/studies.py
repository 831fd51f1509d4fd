"""A miniature study, and ways to run it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from shiftlab import tensorfile
from shiftlab.files import PACKAGE
from shiftlab.study.yaml_file import read_yaml

REPOSITORY = Path(__file__).resolve().parents[1]


def params(**changes):
    """The shipped params.yaml, cut down to three methods, one small model and 128 images."""
    values = read_yaml(REPOSITORY / "params.yaml")
    values["scale"] = "mini"
    values["scales"]["mini"] = {
        "tables": ["own"],
        "roles": {},
        "grid": {
            "seeds": [1],
            "images": 128,
            "thin": {"own": {"rate_factor": 25}},
            "corruptions": ["snow", "pixelate"],
        },
    }
    values["models"] = {
        "net": {
            "like": "tiny_vit_b16",
            "options": {"patch_size": 16},
            "recipe": {"steps": 60, "epochs": None, "warmup": 3},
            "stats_images": 256,
            "fisher_images": 64,
        }
    }
    values["comparisons"] = {
        "mini": {"model": "net", "targets": ["mnist5k_c"], "methods": ["source", "pl", "cfa"]}
    }
    values["compute"] = {"workers": 1, "device": "cpu"}
    return values | changes


def write_yaml(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = YAML(typ="safe", pure=True)
    writer.sort_base_mapping_type_on_output = False
    writer.dump(values, path)


def edit(root, key, value):
    """Set a dotted key of the study's params.yaml."""
    values = section = read_yaml(root / "params.yaml")
    *parents, last = key.split(".")
    for parent in parents:
        section = section[parent]
    section[last] = value
    write_yaml(root / "params.yaml", values)


def load(root, values=None):
    from shiftlab.study.study import Study

    if values is not None:
        write_yaml(root / "params.yaml", values)
    return Study.load(root)


def prepare(study):
    """The stages before adaptation, without DVC or notebooks."""
    from shiftlab.stages import download, finetune, source_stats

    for stage in (download, finetune, source_stats):
        stage.run(study)


def everything(study):
    """Every stage but `figures`, likewise."""
    from shiftlab.stages import adapt

    prepare(study)
    for method in sorted(study.used_methods()):
        adapt.run(study, method)


def entries(root):
    """The trained models, moment files and runs in a study's store, and when each was written."""
    kinds = ("weights", "moments", "run")
    found = (path for kind in kinds for path in root.glob(f".store/{kind}/*/*-*"))
    return {path: path.stat().st_mtime_ns for path in found}


def replace(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def recomputed(root):
    """Run a study again, and say what was computed: `weights`, `moments` or `method/shift`."""
    before = entries(root)
    study = load(root)
    everything(study)
    runs = {run.id: run for run in study.all_runs()}
    found = set()
    for path, _ in entries(root).items() - before.items():
        header = tensorfile.peek(path)
        if run := runs.get(header["stamp"]["name"]):
            found.add(f"{run.method}/{''.join(run.stream.corruptions) or run.stream.data}")
        else:
            found.add(header["format"])
    return found


def forget_runs(root):
    """Delete every copy of the study's runs."""
    for folder in (".store/run", "results", "data/mini/results", "data/mini/entries"):
        shutil.rmtree(root / folder, ignore_errors=True)


def outputs(root, scale="mini"):
    """The bytes of every output that equal inputs must reproduce."""
    folder = root / "data" / scale
    kinds = ("manifests", "methods", "models", "stats", "results")
    files = [file for kind in kinds for file in folder.glob(f"{kind}/[!.]*")]
    contents = {str(file.relative_to(folder)): file.read_bytes() for file in files}
    # One manifest says whether the package is installed, and each method's has a digest of it.
    del contents["manifests/libraries.json"]
    for name in contents:
        if name.startswith("methods/"):
            contents[name] = re.sub(rb'"manifests": "\w+"', b"", contents[name])
    return contents


class Project:
    """A study under real DVC, with a copy of the package that a test may edit."""

    def __init__(self, root, values, methods=None):
        from shiftlab.cli.init import init

        self.root = root
        init(root)
        write_yaml(root / "params.yaml", values)
        shutil.copy(REPOSITORY / "dvc.yaml", root)
        shutil.copytree(PACKAGE, root / "src/shiftlab", ignore=shutil.ignore_patterns("template"))
        if methods is not None:  # even a stage with nothing to do takes seconds
            pipeline = read_yaml(root / "dvc.yaml")
            keep = {f"adapt_{method}" for method in [*methods, "own"]}
            stages = pipeline["stages"].items()
            pipeline["stages"] = {n: s for n, s in stages if n in keep or "adapt_" not in n}
            write_yaml(root / "dvc.yaml", pipeline)
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(root / "src"),
            "DVC_NO_ANALYTICS": "1",
            "DVC_SITE_CACHE_DIR": str(root.parent / "site cache"),
            "SHIFTLAB_DATA": str(root.parent / "données"),
            **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "test@example.com" for who in ("AUTHOR", "COMMITTER")},
        }
        self.run("dvc", "config", "core.check_update", "false")

    def start(self, *command):
        return subprocess.Popen(
            command,
            cwd=self.root,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *command, succeeds=True):
        process = self.start(*command)
        output = process.communicate()[0]
        assert (process.returncode == 0) == succeeds, output
        return output
