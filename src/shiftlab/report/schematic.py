"""A picture of where each method reads its signal in a network, and what it changes."""

from collections.abc import Mapping, Sequence

from matplotlib import pyplot as plt

from shiftlab.report import style

Arrow = tuple[str, str, str]  # the part that is read, what is made of it, and the part that changes


def draw(parts: Sequence[str], methods: Mapping[tuple[str, str], Sequence[Arrow]]) -> None:
    """A row of `parts` for each method, which is given as its name and its title."""
    _, axes = plt.subplots(figsize=(style.PAGE, 0.56 * len(methods)))
    for row, ((name, title), arrows) in enumerate(methods.items()):
        colour, changed = style.colour(name), {part for _, _, part in arrows}
        axes.plot([0, len(parts) - 1], [row, row], color=style.GREY, linewidth=0.6)
        axes.text(-0.55, row, title, ha="right", va="center", weight="bold")
        for place, part in enumerate(parts):
            fill, ink = (colour, "white") if part in changed else ("#F0F0F0", "black")
            box = {"boxstyle": "round", "facecolor": fill, "linewidth": 0}
            axes.text(place, row, part, ha="center", va="center", color=ink, bbox=box)
        for read, signal, part in arrows:
            start, end, top = parts.index(read), parts.index(part), row - 0.42
            axes.plot([start, start, end], [row, top, top], color=colour, linewidth=1)
            head = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 6}
            axes.annotate("", (end, row), (end, top), arrowprops=head)
            axes.text((start + end) / 2, top - 0.03, signal, ha="center", va="bottom", size=7)
    axes.set(xlim=(-1.3, len(parts) - 0.5), ylim=(len(methods) - 0.75, -0.7))
    axes.set_axis_off()
    plt.show()
