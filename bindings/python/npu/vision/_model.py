"""What was worked out about a model when it was loaded."""

import dataclasses
from typing import NamedTuple

from .. import _native
from .._arguments import File, text
from .._graph import Graph
from .._outline import Outline, outline

TASKS = ("classify", "embed", "detect", "segment", "pose", "oriented", "semantic")
HEADS = (
    *("classes", "embedding", "yolov5", "yolov8", "yolox", "finished", "ssd", "ssd_anchors"),
    *("torchvision", "yunet", "blazeface", "movenet", "deeplab", "detr"),
)


class Fact(NamedTuple):
    """Something known of a model, and where it was found. Most are the defaults of options."""

    name: str
    value: str
    source: str


@dataclasses.dataclass(frozen=True)
class Model:
    """What is known of a model.

    Attributes:
        task, head: One of `TASKS` and of `HEADS`, or None if the model is not recognized.
        labels: Its own.
        reason: Why it is not recognized.
        problem: What was wrong with metadata that was passed over.
    """

    task: str | None
    head: str | None
    labels: tuple[str, ...] = dataclasses.field(repr=False)
    facts: tuple[Fact, ...]
    reason: str | None
    problem: str | None

    def get(self, name: str) -> str | None:
        """The value of a fact."""
        return {fact.name: fact.value for fact in self.facts}.get(text("name", name))


def describe(model: Graph | Outline | File) -> Model:
    """What the metadata and the structure of a graph, an outline or a model's file tell."""
    if not isinstance(model, Graph | Outline):
        model = outline(model)
    known = next((each for each in model.inputs if each.vision), None)
    if known is None:
        return Model(None, None, (), (), "it has no picture input that a layer reads", None)
    labels, _, _, rows = _native.known_of(known)
    values = {name: value for name, value, _ in rows}
    facts = tuple(Fact(*row) for row in rows if row[0] not in ("reason", "problem"))
    task, head, reason, problem = map(values.get, ("task", "head", "reason", "problem"))
    return Model(task, head, labels, facts, reason, problem)
