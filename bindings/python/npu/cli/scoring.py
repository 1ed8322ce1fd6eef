"""Accuracy for classifiers, and COCO's measures for detectors."""

import collections
import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import vision
from .._extras import import_extra
from ..errors import UnsupportedError, invalid_input
from .answers import Answer
from .datasets import Example
from .pictures import Picture

Document = dict[str, Any]

# The worst files are judged by what a user would see.
_SHOWN_SCORE = 0.25


def _label(labels: Sequence[str], index: int) -> str:
    return (labels[index] if index < len(labels) else "") or f"class {index}"


class ClassScorer:
    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._results: list[tuple[Example, list[vision.Class]]] = []

    def add(self, example: Example, answer: Answer, _picture: Picture | None) -> None:
        if not answer.rankings:
            raise UnsupportedError("unsupported: the model gives no score for each class")
        self._results.append((example, answer.rankings[0].classes))

    def finish(self) -> Document:
        def is_right(example: Example, classes: Sequence[vision.Class]) -> bool:
            return any(each.index in example.classes for each in classes)

        def shares(results: Sequence[tuple[Example, list[vision.Class]]]) -> Document:
            return {
                f"top{k}": sum(is_right(each, found[:k]) for each, found in results) / len(results)
                for k in (1, 5)
            }

        by_class = collections.defaultdict(list)
        for result in self._results:
            by_class[result[0].classes[0]].append(result)
        wrong = [(each, found[0]) for each, found in self._results if not is_right(each, found[:1])]
        return {
            "metrics": shares(self._results),
            "classes": [
                {"label": _label(self._labels, index), "count": len(results)} | shares(results)
                for index, results in sorted(by_class.items())
            ],
            "worst": [
                {
                    "input": example.sample.name,
                    "expected": _label(self._labels, example.classes[0]),
                    "got": _label(self._labels, best.index),
                    "score": best.score,
                }
                for example, best in sorted(wrong, key=lambda pair: -pair[1].score)
            ],
        }


class ObjectScorer:
    def __init__(self, labels: Sequence[str]) -> None:
        self._coco = import_extra("pycocotools.coco", "eval").COCO
        self._evaluator = import_extra("pycocotools.cocoeval", "eval").COCOeval
        self._masks = import_extra("pycocotools.mask", "eval")
        self._labels = labels
        self._pictures: list[Document] = []
        self._marked: list[Document] = []
        self._found: list[Document] = []

    def add(self, example: Example, answer: Answer, picture: Picture | None) -> None:
        if picture is None or answer.detections is None:
            raise UnsupportedError(f"unsupported: the model gives no boxes: {answer.reason}")
        height, width = picture.pixels.shape[:2]
        if example.size not in (None, (width, height)):
            raise invalid_input(
                f"it is {width}x{height} when upright, but was marked as "
                + "x".join(map(str, example.size or ()))
            )
        place = {"image_id": len(self._pictures)}
        self._pictures.append(
            {"id": place["image_id"], "name": example.sample.name, "width": width, "height": height}
        )
        for each in example.objects:
            box = np.multiply(each["bbox"], 1 if example.size else [width, height] * 2).tolist()
            self._marked.append(
                {"area": box[2] * box[3], "iscrowd": 0} | each | place | {"bbox": box}
            )
        self._found += [self._in_cocos_form(each) | place for each in answer.detections]

    def _in_cocos_form(self, found: vision.Detection) -> Document:
        left, top, right, bottom = found.box
        box = [left, top, right - left, bottom - top]
        result = {"category_id": found.index, "score": found.score, "bbox": box}
        result |= {"area": box[2] * box[3], "keypoints": np.ravel(found.keypoints or ()).tolist()}
        if found.mask:
            result["segmentation"] = self._masks.encode(np.asfortranarray(found.mask, np.uint8))
        return result

    def _evaluate(self, kind: str) -> Any:
        def data_set(objects: Sequence[Document]) -> Any:
            made = self._coco()
            made.dataset = {
                "images": self._pictures,
                "categories": [
                    {"id": n} for n in {each["category_id"] for each in self._marked + self._found}
                ],
                # It takes an id of 0 for no match.
                "annotations": [each | {"id": n + 1} for n, each in enumerate(objects)],
            }
            made.createIndex()
            return made

        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = self._evaluator(data_set(self._marked), data_set(self._found), kind)
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        return evaluation

    def _other_kinds(self) -> dict[str, str]:
        """Those that both the data and the model have."""

        def both_have(key: str, length: int | None = None) -> bool:
            return bool(self._found) and all(
                each.get(key) and length in (None, len(each[key]))
                for each in self._marked + self._found
            )

        has_keypoints = both_have("keypoints", 17 * 3) and "num_keypoints" in self._marked[0]
        kinds = {
            "mask": both_have("segmentation") and "segm",
            "keypoint": has_keypoints and "keypoints",
        }
        return {name: kind for name, kind in kinds.items() if kind}

    def _worst(self, evaluation: Any) -> list[Document]:
        rows = [{"input": each["name"], "missed": 0, "false": 0} for each in self._pictures]
        for each in evaluation.evalImgs:
            if each and each["aRng"] == evaluation.params.areaRng[0]:
                is_shown = (np.array(each["dtScores"]) >= _SHOWN_SCORE) & ~each["dtIgnore"][
                    0
                ].astype(bool)
                right = np.count_nonzero(is_shown & (each["dtMatches"][0] > 0))
                row = rows[each["image_id"]]
                row["missed"] += int(np.count_nonzero(each["gtIgnore"] == 0) - right)
                row["false"] += int(np.count_nonzero(is_shown) - right)
        wrong = [row for row in rows if row["missed"] + row["false"]]
        return sorted(wrong, key=lambda row: -row["missed"] - row["false"])

    def finish(self) -> Document:
        counts = collections.Counter(
            each["category_id"] for each in self._marked if not each["iscrowd"]
        )
        if not counts:
            raise invalid_input("no object is marked in the data")
        boxes = self._evaluate("bbox")
        metrics = dict(zip(("map", "map50", "map75"), boxes.stats, strict=False))
        for name, kind in self._other_kinds().items():
            metrics[f"{name}_map"], metrics[f"{name}_map50"] = self._evaluate(kind).stats[:2]
        # By overlap, recall and class, for objects of any size and the most detections.
        precision = boxes.eval["precision"][:, :, :, 0, -1]
        columns = {
            index: column for column, index in enumerate(boxes.params.catIds) if index in counts
        }
        return {
            "metrics": metrics,
            "classes": [
                {"label": _label(self._labels, index), "count": counts[index]}
                | {"map": precision[:, :, column].mean(), "map50": precision[0, :, column].mean()}
                for index, column in columns.items()
            ],
            "worst": self._worst(boxes),
            "precision_by_recall": precision[0][:, list(columns.values())].mean(1),
        }
