"""A file of another kind is refused with what it is."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile

import pytest
from command import DIGITS, refusal

import npu

PAGE = "<html>\r\n<head><title>404 Not Found</title></head></html>"


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.write(DIGITS, "model.weights")
    return file.getvalue()


def tarred():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.add(DIGITS, "digits.tflite")
    return file.getvalue()


def iso_media(major, *compatible):
    brands = major + bytes(4) + b"".join(compatible)
    return (len(brands) + 8).to_bytes(4) + b"ftyp" + brands + bytes(500)


PAGES = [
    PAGE.encode(),
    b"\n" * 2000 + b"<!DOCTYPE html>\n<html lang=en></html>",
    ("\r\n  " + PAGE.upper()).encode("utf-8-sig"),
    PAGE.encode("utf-16"),
    b"<!-- cached -->\n<body>Sign in</body>",
    b'<?xml version="1.0"?>\n<html xmlns="x"></html>',
]
MODELS = [
    *(("web page", page) for page in PAGES),
    *(("zip archive", padding + zipped()) for padding in (b"", bytes(2), bytes(4096), b"junk")),
    ("XML", b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>'),
    ("JSON", b'{\n  "error": "Repository not found"\n}'),
    ("Git LFS pointer", b"\xef\xbb\xbfversion https://git-lfs.github.com/spec/v1\r\n"),
    ("gzip", gzip.compress(b"model")),
    ("xz", lzma.compress(b"model")),
    ("bzip2", bz2.compress(b"model")),
    ("tar archive", tarred()),
    ("safetensors", (16).to_bytes(8, "little") + b'{"w":{"dtype":0}}'),
    ("HEIC", iso_media(b"heic", b"mif1")),
]
PICTURES = [
    ("HEIC", iso_media(b"heic", b"mif1", b"heic")),
    ("HEIC", iso_media(b"mif1", b"mif1", b"heix")),
    ("AVIF", iso_media(b"avif", b"mif1")),
    ("AVIF", iso_media(b"mif1", b"miaf", b"avif")),
    ("a video", iso_media(b"isom", b"mp41")),
    ("JPEG XL", b"\xff\x0a" + bytes(100)),
    ("SVG", b'<?xml version="1.0"?>\n<!-- drawn -->\n<svg width="1"></svg>'),
    ("PDF", b"%PDF-1.7\n"),
    ("zip archive", bytes(2) + zipped()),
    ("empty", b""),
    *(("web page", page) for page in PAGES),
]


def cases(table):
    return pytest.mark.parametrize(("cause", "data"), table, ids=[cause for cause, _ in table])


@cases(MODELS)
def test_as_a_model(cause, data, noe):
    for read in (npu.load, npu.outline, npu.nir.read, lambda data: npu.load(data, device="noe")):
        with pytest.raises(npu.InvalidModelError, match=cause):
            read(data)


@cases(PICTURES)
def test_as_a_picture(cause, data, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(data)
    reading, writing = os.pipe()
    os.write(writing, data[:4096])
    os.close(writing)
    with open(reading, "rb") as pipe:
        for picture in (data, io.BytesIO(data), pipe, tmp_path / "photo.jpg"):
            with pytest.raises(npu.InvalidInputError, match=cause):
                npu.vision.open(picture)


def test_a_folder_of_a_phones_photos(tmp_path):
    (tmp_path / "IMG_1.HEIC").write_bytes(iso_media(b"heic"))
    assert "is a HEIC" in refusal("run", DIGITS, tmp_path)
