"""Shows a written report in a notebook. It computes nothing and imports no torch."""

from pathlib import Path

import PIL.Image
from IPython.display import Image, Markdown, display

from shiftlab.errors import ShiftlabError
from shiftlab.study.layout import Layout, find_root

_ROOT = "../.."  # the report's folder, as seen from an executed notebook in notebooks/report
_SHRINK = 0.65  # from a PNG's pixels to the screen's


class Reader:
    def __init__(self, scale: str, root: Path = Path()) -> None:
        self.folder = Layout(find_root(root), scale).report
        if not (self.folder / "README.md").is_file():
            raise ShiftlabError(f"There is no report in {self.folder}. Run `dvc repro`.")

    def setting(self) -> None:
        """Say whether the scale runs on stand-ins."""
        scale = f"`{self.folder.name}`"
        text = f"This page is part of the [report]({_ROOT}/README.md) on the {scale} scale."
        if (self.folder / "tables/stand_ins.md").is_file():
            text += (
                f" **It runs on [stand-ins]({_ROOT}/tables/stand_ins.md) for the papers' data or "
                "models, so its numbers are no reproduction of the published ones.**"
            )
        display(Markdown(text))

    def claims(self, paper: str) -> None:
        self.tables(f"claims_{paper}")

    def tables(self, *names: str) -> None:
        for name in self._written("tables", names):
            text = self._read(f"tables/{name}.md")
            if (self.folder / f"tables/{name}_published.md").is_file():
                text += f"\n[Beside the published numbers]({_ROOT}/tables/{name}_published.md)\n"
            display(Markdown(text))

    def figures(self, *stems: str) -> None:
        """The pictures go into the notebook, so that it reads the same wherever it is opened."""
        for stem in self._written("figures", stems):
            title, _, caption = self._read(f"figures/{stem}.md").split("\n\n")
            png = self.folder / f"figures/{stem}.png"
            display(Markdown(title), Image(png.read_bytes(), width=width(png)), Markdown(caption))

    def _written(self, kind: str, names: tuple[str, ...]) -> list[str]:
        found = [name for name in names if (self.folder / kind / f"{name}.md").is_file()]
        if missing := ", ".join(f"`{name}`" for name in names if name not in found):
            display(
                Markdown(f"*Not run, because this scale does not select them: {kind} {missing}.*")
            )
        return found

    def _read(self, name: str) -> str:
        return (self.folder / name).read_text(encoding="utf-8")


def width(png: Path) -> int:
    """The width at which a figure's text is about as large as the page's."""
    with PIL.Image.open(png) as image:
        return round(image.width * _SHRINK)
