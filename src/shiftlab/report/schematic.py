"""A picture of where each method reads its signal in a network, and what it changes."""

from collections.abc import Mapping, Sequence

from matplotlib import pyplot as plt

from shiftlab.report import style

Arrow = tuple[str, str, str]  # the part that is read, what is made of it, and the part that changes


def draw(parts: Sequence[str], methods: Mapping[tuple[str, str], Sequence[Arrow]]) -> None:
    """Draw a row of `parts` for each method, which is given as its name and its title."""
    _, axes = plt.subplots(figsize=(style.PAGE, 0.56 * len(methods)))
    for row, ((name, title), arrows) in enumerate(methods.items()):
        colour = style.colour(name)
        changed = {part for _, _, part in arrows}
        axes.plot([0, len(parts) - 1], [row, row], color=style.GREY, linewidth=0.6)
        axes.text(-0.55, row, title, ha="right", va="center", weight="bold")
        for place, part in enumerate(parts):
            box = {"boxstyle": "round", "fc": colour if part in changed else "#F0F0F0", "lw": 0}
            ink = "white" if part in changed else "black"
            axes.text(place, row, part, ha="center", va="center", color=ink, bbox=box)
        top = row - 0.42
        head = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 6}
        for read, signal, part in arrows:
            start = parts.index(read)
            end = parts.index(part)
            axes.plot([start, start, end], [row, top, top], color=colour, linewidth=1)
            axes.annotate("", (end, row), (end, top), arrowprops=head)
            axes.text((start + end) / 2, top - 0.03, signal, ha="center", va="bottom", size=7)
    axes.set(xlim=(-1.3, len(parts) - 0.5), ylim=(len(methods) - 0.75, -0.7))
    axes.set_axis_off()
    plt.show()
