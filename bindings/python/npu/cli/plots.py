"""The plot of npu eval."""

import io
from typing import Any

import numpy as np

from .._extras import import_extra
from .destinations import Destination
from .wording import shortened

PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_MOST_BARS = 25


def save_plot(destination: Destination, result: dict[str, Any], measure: str, title: str) -> None:
    """The weakest classes by `measure`, and for a detector its precision at each recall."""
    curve = result.get("precision_by_recall", ())
    rows = sorted(result["classes"], key=lambda row: row[measure])[:_MOST_BARS]
    size = (12 if len(curve) else 7, max(3.5, 1.2 + 0.25 * len(rows)))
    figure = import_extra("matplotlib.figure", "eval").Figure(size, layout="constrained")
    bars, *others = figure.subplots(1, 2 if len(curve) else 1, squeeze=False)[0]
    bars.barh(range(len(rows)), [row[measure] for row in rows])
    names = [f"{shortened(row['label'])} ({row['count']:,})" for row in rows]
    bars.set_yticks(range(len(rows)), names, parse_math=False)
    bars.axvline(result["metrics"][measure], color="black", linestyle="--", label="all classes")
    which = "Classes" if len(rows) == len(result["classes"]) else f"The {len(rows)} weakest classes"
    bars.set(xlim=(0, 1), xlabel=title, title=f"{which}, with their counts")
    bars.invert_yaxis()
    bars.legend(loc="upper right")
    for lines in others:
        lines.plot(np.linspace(0, 1, len(curve)), curve)
        lines.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="recall", ylabel="precision")
        lines.set_title("The mean of all classes, at an IoU of 0.5")
    encoded = io.BytesIO()
    figure.savefig(encoded, format=destination.suffix[1:])
    with destination.open() as file:
        file.write(encoded.getbuffer())
