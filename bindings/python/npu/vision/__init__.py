"""From a picture to a model's answer: classes, boxes, masks, keypoints or an embedding.

for found in vision.predict(graph, "photo.jpg").detections:
    print(found.label, found.score, found.box)

`prepare`, `run` and `decode` are its three steps.
"""

from ._decode import decode, detect, predict, top_k
from ._frames import Frame
from ._metadata import Metadata, labels, metadata
from ._model import HEADS, TASKS, Fact, Model, describe
from ._pictures import open
from ._prepare import FITS, SCALINGS, prepare
from ._results import SKELETONS, Class, Detection, Keypoint, Mask, Prediction, Segment
from ._transform import Transform

__all__ = [
    "FITS",
    "HEADS",
    "SCALINGS",
    "SKELETONS",
    "TASKS",
    "Class",
    "Detection",
    "Fact",
    "Frame",
    "Keypoint",
    "Mask",
    "Metadata",
    "Model",
    "Prediction",
    "Segment",
    "Transform",
    "decode",
    "describe",
    "detect",
    "labels",
    "metadata",
    "open",
    "predict",
    "prepare",
    "top_k",
]
