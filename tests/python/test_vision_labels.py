"""Labels from text, from archives that zipfile writes, and from models."""

import contextlib
import io
import json
import zipfile

import numpy as np
import pytest
from helpers import DATA, SHARED

import npu
from npu import vision

ANIMALS = ("cat", "sea lion", "émeu")
AWKWARD = {0: "person", 1: "Yorkshire 'terrier\"", 2: "o'clock, {a}: \\", 3: "猫 🐈"}
MODEL = (DATA / "add.tflite").read_bytes()


def label_of(index, classes, labels):
    scores = np.arange(classes) == index
    output = npu.Descriptor(type="pred", shape=(classes,))
    return vision.top_k(scores, output, 1, labels=labels)[0].label


def with_archive(name, text, *arguments, **options):
    file = io.BytesIO(MODEL)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("README.md", "Not these.")
        archive.writestr(name, text, *arguments, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "cat\nsea lion\némeu",
        "\ufeffcat\r\nsea lion\r\némeu\r\n",
        "cat\rsea lion\rémeu\r",
        "cat\r\r\nsea lion\r\r\némeu\r\r\n",
        "\n  cat \n\n\tsea lion\n\némeu\n\n\n",
        "0 cat\n1  sea lion\n\n2\témeu\n",
        "2: émeu\n0:cat\n1: sea lion",
        "0,cat\n1,sea lion\n2,émeu",
        "{0: 'cat',\n 1: 'sea lion',\n 2: 'émeu'}",
        json.dumps(dict(enumerate(ANIMALS)), indent=2),
        json.dumps(ANIMALS),
        json.dumps({index: [f"n{index}", name] for index, name in enumerate(ANIMALS)}),
        json.dumps({"eps": 1e-12, "id2label": dict(enumerate(ANIMALS)), "pad": None, "a": [[]]}),
        '"cat"\r\n"sea lion"\r\n"émeu"\r\n',
        '"cat", "sea lion",émeu',
        '0,cat\n1,"sea lion"\n2,émeu',
        'index,mid,display_name\n0,/m/1,cat\n1,/m/2,"sea lion"\n2,/m/3,émeu',
        "name,id\ncat,0\nsea lion,1\némeu,2",
        "émeu,2\ncat,0\nsea lion,1",
        "id,species,count\n0,cat,12\n1,sea lion,0.5\n2,émeu,3",
        "ClassId,ClassName,Color\n0,cat,red\n1,sea lion,blue\n2,émeu,grey",
        "id\tname\n0\tcat\n1\tsea lion\n2\témeu\n",
        "0\tn01\tcat\n1\tn02\tsea lion\n2\tn03\témeu\n",
        'Id;Name\r\n0;cat\r\n1;"sea lion"\r\n2;émeu\r\n',
        "name,r,g,b\ncat,9,9,1\nsea lion,0,9,0\némeu,0,0,2",
        "'cat',\n'sea lion',\n'émeu',\n",
        "'cat'\n'sea lion'\n'émeu'",
        "cat,\nsea lion,\némeu",
        "0 - cat\n1 - sea lion\n2 - émeu",
        "0: 'cat',\n1: \"sea lion\",\n2: 'émeu'",
    ],
)
def test_text_as_people_save_it(text, tmp_path):
    path = tmp_path / "labels.txt"
    path.write_bytes(text.encode())
    assert vision.labels(path) == vision.labels(text.encode()) == ANIMALS


@pytest.mark.parametrize(
    "names",
    [
        ("0", "1"),
        ("30 km/h", "50 km/h"),
        ("1st", "2nd"),
        ("0 - 9", "1 - 20"),
        ("Boeing,747", "Airbus,380"),
        ("0.5 l", "1.5 l"),
        ("1 star", "2 stars"),
        ("1 cent", "2 euro"),
        ("1 Day", "2 Weeks", "3 Months"),
        ("0 to 2", "3 to 9", "10 to 19"),
        ("1 person", "2 people", "3 or more"),
        ("'tis", "o'clock"),
        ("0 stars", "1 star", "2 stars"),
        ("[PAD]", "a"),
        ("tench, Tinca tinca", "goldfish, Carassius auratus"),
    ],
)
def test_numbers_that_are_names(names):
    assert vision.labels("\n".join(names).encode()) == names


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("cat\r\ndog".encode("utf-16"), "UTF-16"),
        ("cat\r\ndog".encode("utf-16-le"), "UTF-16"),
        ("émeu".encode("cp1252"), "save them as UTF-8"),
        (b" \n", "blank"),
        (b"item {\n  id: 1\n}", "pbtxt"),
        (b"names:\n  0: cat", "YAML"),
        (b'/m/1,"cat, tabby"\n/m/2,dog', "CSV with 2 columns"),
        (b"id,species,color\n0,cat,red\n1,dog,blue", '"species" and "color" could be the names'),
        pytest.param(b'{"a":' * 100_000, "not a dictionary", id="deep"),
        (b'{"cat": 0}', "not a dictionary"),
        (b"0 cat\n99999999 dog", "limit: .* 99999999"),
        (MODEL, "holds no labels"),
    ],
)
def test_text_that_is_refused(data, message):
    with pytest.raises(npu.Error, match=message):
        vision.labels(data)


def test_quoted_csv_keeps_its_commas_and_quotes():
    text = b'0,"tench, Tinca tinca"\n1,"the ""Ark"""\n'
    assert vision.labels(text) == ("tench, Tinca tinca", 'the "Ark"')


def test_labels_line_up_with_the_classes():
    thousand = [f"class {index}" for index in range(1000)]
    assert label_of(7, 1000, ["Background", *thousand]) == "class 7"
    assert label_of(7, 1001, thousand) == "class 6"
    assert label_of(0, 1001, thousand) == "background"
    assert label_of(1, 2, vision.labels(b"1. cat\n2. dog")) == "dog"
    assert label_of(3, 4, vision.labels(b"0 cat\n3 dog")) == "dog"
    assert label_of(2, 3, vision.labels(b"cat\n\ndog\neel")) == "eel"
    assert label_of(3, 4, vision.labels(b"cat\n\n\ndog")) == "dog"


@pytest.mark.parametrize(
    ("classes", "text", "message"),
    [
        (2, b"cat\ndog\neel", "2 classes, got 3 labels"),
        (4, b"cat\ndog\neel", "4 classes, got 3 labels"),
        (4, b"cat\n\ndog\neel", 'a blank line after "cat"'),
    ],
)
def test_labels_that_might_be_one_off_are_refused(classes, text, message):
    with pytest.raises(npu.InvalidInputError, match=message):
        label_of(0, classes, vision.labels(text))


@pytest.mark.parametrize("count", [2, 20_000])
@pytest.mark.parametrize("level", [None, 0, 1, 9])
def test_an_appended_archive(level, count):
    numbers = np.random.default_rng(0).integers(0, 2**40, count)
    names = ("a" * 700, *(f"class {number:x}" for number in numbers))
    method = zipfile.ZIP_STORED if level is None else zipfile.ZIP_DEFLATED
    model = with_archive("labels.txt", "\n".join(names), method, level)
    assert vision.metadata(model) == (names, None, None)


def test_an_archive_that_was_made_apart():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("labelmap.txt", "\n".join(ANIMALS))
        archive.comment = b"Joined with cat."
    assert vision.labels(MODEL + file.getvalue()) == ANIMALS


@pytest.mark.parametrize("spell", [str, json.dumps])
def test_ultralytics_names(spell):
    onnx = pytest.importorskip("onnx")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "empty", [], []))
    assert vision.metadata(model.SerializeToString()) == ((), None, None)
    onnx.helper.set_model_props(model, {"stride": "32", "names": spell(AWKWARD)})
    settings = spell({"stride": 32, "names": AWKWARD, "task": "detect"})
    for file in (model.SerializeToString(), with_archive("metadata.json", settings)):
        assert vision.labels(file) == tuple(AWKWARD.values())


def test_a_damaged_archive_never_gives_other_labels():
    names = tuple(f"class {index * index}" for index in range(100))
    model = with_archive("labels.txt", "\n".join(names), zipfile.ZIP_DEFLATED)
    refused = 0
    for place in range(len(MODEL), len(model)):
        damaged = bytearray(model)
        damaged[place] ^= 1 << place % 8
        try:
            assert vision.metadata(damaged).labels in (names, ())
        except (npu.InvalidModelError, npu.UnsupportedError, npu.LimitError):
            refused += 1
    assert refused > 200
    with pytest.raises(npu.UnsupportedError, match="method 12"):
        vision.labels(with_archive("labels.txt", "cat", zipfile.ZIP_BZIP2))


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "normalization"),
    [
        ("mobilenet_v2_1.0_224_int8_perchannel", (127.5,)),
        ("ssd_mobilenet_v1_coco_uint8_postprocess", (127.5,)),
        ("yamnet_waveform", None),
    ],
)
def test_published_metadata(name, normalization):
    path = SHARED / "models" / name / "model.tflite"
    with zipfile.ZipFile(path) as archive:
        labels = tuple(archive.read(archive.namelist()[0]).decode().splitlines())
    assert vision.metadata(path) == (labels, normalization, normalization)


@pytest.mark.shared
def test_damaged_metadata_is_survived():
    model = bytearray((SHARED / "models/mobilenet_v1_0.75_192_uint8/model.tflite").read_bytes())
    start = model.index(b"M001") - 4
    outcomes = []
    for place in range(start, start + 700, 3):
        model[place] ^= 0x84
        with contextlib.suppress(npu.InvalidModelError):
            outcomes.append(vision.metadata(model))
        model[place] ^= 0x84
    assert 0 < len(outcomes) < 700 // 3
