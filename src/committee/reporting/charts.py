"""Render plots as images to embed in a page."""

import base64
import io
from collections.abc import Callable

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_SIZE_IN_INCHES = (4.6, 3.1)
_TEXT_COLOUR = "#4a5362"
_STYLE = {
    "svg.fonttype": "none",  # Text stays text, and is drawn in the reader's fonts.
    "svg.hashsalt": "committee",  # With a fixed salt, the same chart is always the same bytes.
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "text.color": _TEXT_COLOUR,
    "axes.labelcolor": _TEXT_COLOUR,
    "xtick.color": _TEXT_COLOUR,
    "ytick.color": _TEXT_COLOUR,
}


def chart(plot: Callable[..., Axes], *arguments: object) -> str:
    """The plot as the data URL of an image, in which no script can run."""
    svg = io.BytesIO()
    with style.context(["default", _STYLE]):
        figure = Figure(_SIZE_IN_INCHES, layout="constrained")
        plot(*arguments, ax=figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
