"""Pictures with their right answers: class folders, COCO's JSON, and YOLO's text files."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .._extras import import_extra
from ..errors import Error, invalid_argument, invalid_input
from .samples import Sample, Source, list_folder


@dataclasses.dataclass(frozen=True)
class Example:
    """A picture, and what is in it.

    Attributes:
        classes: For a classifier: any of these is right.
        objects: In COCO's form, with the model's class as the category.
        size: The width and height that they were marked in. None if they are shares of those.
    """

    sample: Sample
    classes: Sequence[int] = ()
    objects: Sequence[dict[str, Any]] = ()
    size: tuple[int, int] | None = None


def _sample(path: Path) -> Sample:
    return Sample(str(path), path.stem, (Source(path),))


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _classes_called(name: str, labels: Sequence[str]) -> list[int]:
    """A label may list synonyms, and open with a WordNet id."""

    def parts(label: str) -> list[str]:
        first, _, rest = label.partition(" ")
        is_id = first[:1] == "n" and first[1:].isdecimal()
        return [first, *rest.split(",")] if is_id else label.split(",")

    for forms in (lambda label: [label], parts):
        if found := [
            i for i, each in enumerate(labels) if _plain(name) in map(_plain, forms(each))
        ]:
            return found
    return []


def _unknown_class(name: str, labels: Sequence[str]) -> Exception:
    cause = "which is none of the model's labels" if labels else "and the model has no labels"
    return invalid_argument(f'the data has the class "{name}", {cause}; give --labels')


def read_class_folders(folder: Path, labels: Sequence[str]) -> list[Example]:
    if not folder.is_dir():
        raise invalid_argument(f'a classifier needs a folder of class folders, got "{folder}"')
    examples = []
    known: dict[str, list[int]] = {}
    for source in list_folder(folder):
        assert source.within is not None
        name, *rest = source.within.parts
        if not rest:
            raise invalid_input(f'"{source}" is in no class\'s folder')
        if name not in known:
            numbered = [int(name)] if name.isdecimal() else []
            known[name] = _classes_called(name, labels) or numbered
        if not known[name]:
            raise _unknown_class(name, labels)
        sample = Sample(str(source), source.stem, (source,))
        examples.append(Example(sample, known[name]))
    return examples


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise invalid_input(f'"{path}" is not UTF-8 text') from error


def _class_called(name: str, labels: Sequence[str]) -> int:
    found = _classes_called(name, labels)
    if not found:
        raise _unknown_class(name, labels)
    return found[0]


def read_coco(path: Path, labels: Sequence[str], folder: Path | None) -> list[Example]:
    """Without `folder`, the pictures are beside the file, or where COCO's own are."""
    try:
        data = json.loads(_read_text(path))
        names = {each["id"]: each["name"] for each in data["categories"]}
        used = {each["category_id"] for each in data["annotations"]}
        classes = {number: _class_called(names[number], labels) for number in used}
        objects: dict[object, list[dict[str, Any]]] = {each["id"]: [] for each in data["images"]}
        for each in data["annotations"]:
            _, _, width, height = box = [float(side) for side in each["bbox"]]
            known = {"bbox": box, "category_id": classes[each["category_id"]]}
            objects[each["image_id"]].append({"area": width * height} | each | known)
        pictures = [
            (each["file_name"], objects[each["id"]], (int(each["width"]), int(each["height"])))
            for each in data["images"]
        ]
    except Error:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise invalid_input(f'"{path}" is not in COCO\'s form: {error!r}') from error
    split = path.stem.rpartition("_")[2]
    above = path.absolute().parent.parent
    places = [path.parent, path.parent / "images", above / split, above / "images" / split]
    places = [folder] if folder else [*places, above / "images"]
    found = [place for place in places if any((place / name).is_file() for name, *_ in pictures)]
    if not found:
        raise invalid_input(f'the pictures that "{path}" names were not found; give --images')
    return [Example(_sample(found[0] / name), (), own, size) for name, own, size in pictures]


def _yolo_names(folder: Path) -> dict[int, str]:
    """From the nearest file of them, up to the data set's own folder. Empty if there is none."""
    for place in [folder, folder / "labels", *folder.absolute().parents[:2]]:
        for path in sorted([*place.glob("data*.yaml"), *place.glob("classes.txt")]):
            if path.suffix == ".txt":
                return dict(enumerate(_read_text(path).splitlines()))
            yaml = import_extra("yaml", "eval")
            try:
                names = yaml.load(_read_text(path), yaml.BaseLoader)["names"]
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): str(name) for number, name in pairs}
            except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
                raise invalid_input(f'"{path}" does not list the classes\' names') from error
    return {}


def _label_file(picture: Path) -> Path:
    """It lies in "labels" where the picture lies in "images", or else beside it."""
    beside = picture.absolute().with_suffix(".txt")
    parts = list(beside.parts)
    if "images" not in parts or beside.is_file():
        return beside
    parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def _yolo_box(numbers: Sequence[float], has_keypoints: bool) -> list[float]:
    """From a centre and a size, or from a polygon."""
    if len(numbers) == 4 or has_keypoints:
        x, y, width, height = numbers[:4]
        return [x - width / 2, y - height / 2, width, height]
    if len(numbers) < 6 or len(numbers) % 2:
        raise ValueError(numbers)
    xs, ys = numbers[::2], numbers[1::2]
    return [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]


def read_yolo(folder: Path, labels: Sequence[str], has_keypoints: bool) -> list[Example]:
    """A picture with no file of labels has nothing in it."""
    names = _yolo_names(folder) if labels else {}
    class_called = functools.cache(lambda name: _class_called(name, labels))
    examples, has_labels = [], False
    for source in list_folder(folder, is_quiet=True):
        path, objects = _label_file(source.path), []
        has_labels |= path.is_file()
        for number, line in enumerate(_read_text(path).splitlines() if path.is_file() else []):
            if not line.strip():
                continue
            try:
                index, *numbers = map(float, line.split())
                box = _yolo_box(numbers, has_keypoints)
                if not index.is_integer() or index < 0 or not all(-1 <= x <= 2 for x in box):
                    raise ValueError(line)
                name = names[int(index)] if names else None
            except (ValueError, KeyError) as error:
                raise invalid_input(
                    f'line {number + 1} of "{path}" is not a known class and a box in shares of '
                    "the picture"
                ) from error
            category = int(index) if name is None else class_called(name)
            objects.append({"category_id": category, "bbox": box})
        examples.append(Example(_sample(source.path), objects=objects))
    if not has_labels:
        raise invalid_input(f'no picture in "{folder}" has a .txt of labels')
    return examples
