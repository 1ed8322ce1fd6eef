"""Regions and batches, against Pillow and NumPy."""

import numpy as np
import pytest
from helpers import DATA, same
from numpy.testing import assert_allclose
from PIL import Image

import npu
from npu import vision

NOISE = np.random.default_rng(0).integers(0, 256, (90, 120, 3), np.uint8)
# Each pixel's red and green are its x and its y.
PLACES = np.dstack([*np.meshgrid(np.arange(240), np.arange(200)), np.zeros((200, 240))]).astype(
    "u1"
)


def described(*shape):
    return npu.Descriptor(type="u8", shape=shape)


@pytest.mark.parametrize("seed", range(10))
def test_a_region_is_pillows_box(seed):
    left, top, right, bottom = box = np.random.default_rng(seed).integers(0, 160, 4) / 4 + [
        0,
        0,
        45,
        45,
    ]
    tensor, transform = vision.prepare(NOISE, described(23, 31, 3), region=box)
    expected = Image.fromarray(NOISE).resize((31, 23), Image.Resampling.BILINEAR, tuple(box))
    assert_allclose(tensor.astype(int), expected, atol=1)
    assert_allclose(
        [transform.to_picture(0, 0), transform.to_picture(31, 23)], [(left, top), (right, bottom)]
    )


def test_what_overhangs_is_padding():
    options = {"region": (0, 50, 40, 90), "padding": 0.25, "pad": 7}
    tensor, _ = vision.prepare(NOISE, described(60, 60, 3), **options)
    same(tensor, np.pad(NOISE[40:, :50], [(0, 10), (10, 0), (0, 0)], constant_values=7))
    for angle in (0, 1):
        outside = {"region": (500, 0, 510, 10, angle), "pad": 7}
        assert (vision.prepare(NOISE, described(8, 8, 3), **outside)[0] == 7).all()


@pytest.mark.parametrize("quarters", [1, 2, -1])
def test_a_quarter_turn_only_moves_pixels(quarters):
    tensor, _ = vision.prepare(NOISE, described(None, None, 3), angle=quarters * np.pi / 2)
    same(tensor, np.rot90(NOISE, quarters).copy())
    small, _ = vision.prepare(NOISE, described(3, 20, 30), angle=quarters * np.pi / 2)
    assert_allclose(small.astype(int), vision.prepare(tensor, described(3, 20, 30))[0], atol=1)


@pytest.mark.parametrize("seed", range(20))
def test_each_pixel_maps_back_to_where_it_came_from(seed):
    random = np.random.default_rng(seed)
    centre, half = np.array([120, 100]), random.uniform(5, 60, 2)
    region = (*(centre - half), *(centre + half), random.uniform(-4, 4))
    input, fit = described(*random.integers(20, 70, 2), 3), vision.FITS[seed % 4]
    tensor, transform = vision.prepare(PLACES, input, region=region, fit=fit)
    left, top, right, bottom = transform.bars
    rows, columns = range(top, len(tensor) - bottom), range(left, tensor.shape[1] - right)
    places = [[transform.to_picture(x + 0.5, y + 0.5) for x in columns] for y in rows]
    assert_allclose(tensor[np.ix_(rows, columns)][..., :2] + 0.5, places, atol=1.6)


@pytest.mark.parametrize("angle", [0, 0.5, np.pi / 2, -2.5])
def test_answers_in_a_region_are_in_the_whole_picture(angle):
    y, x = np.mgrid[:300, :400] + 0.5 - np.reshape([140, 220], (2, 1, 1))
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    patch = (along > 0) & (along < 96) & (across > -96) & (across < -24)
    picture = np.uint8(patch[..., None] * [255, 0, 0])
    graph = npu.load(DATA / "segmenter.onnx")
    [found] = vision.predict(graph, picture, region=(124, 44, 316, 236, angle)).detections
    assert (found.angle or 0) == pytest.approx(angle)
    assert_allclose(found.corners[3], (220, 140), atol=1e-3)
    mask = np.asarray(found.mask)
    assert mask.sum() == found.mask.area and (mask & patch).sum() / (mask | patch).sum() > 0.95
    # A detection feeds a second model.
    tensor, _ = vision.prepare(picture, described(8, 8, 3), region=found, antialias=False)
    same(tensor[..., 0] > 127, np.repeat(np.arange(8)[:, None] < 6, 8, axis=1))


def test_a_batch_is_its_samples():
    input, regions = described(None, 3, 16, 16), [(0, 0, 50, 50), (10, 20, 70, 40, 0.3)]
    for images, region in [(NOISE, regions), ([NOISE, PLACES], None), ([NOISE, PLACES], regions)]:
        batch, transforms = vision.prepare(images, input, region=region, fit="letterbox")
        for index, transform in enumerate(transforms):
            image = images[index] if isinstance(images, list) else images
            options = {"region": region and region[index], "fit": "letterbox"}
            sample, expected = vision.prepare(image, input, **options)
            same(batch[index], sample[0])
            assert (transform, vars(transform)) == (expected, vars(expected))
    assert vision.prepare([NOISE, PLACES[:50]], described(None, None, None, 3))[0].shape == (
        2,
        90,
        240,
        3,
    )


def test_classes_of_a_batch():
    scores, output = (
        np.float32([[0.1, 0.9], [0.8, 0.2]]),
        npu.Descriptor(type="f32", shape=(None, 2)),
    )
    assert [vision.top_k(scores, output, sample=each)[0].index for each in (0, 1)] == [1, 0]
    _, transforms = vision.prepare([NOISE] * 3, described(None, 4, 4, 3))
    answers = vision.decode([scores], [output], transforms[:2], task="classify", activation="none")
    assert [each.classes[0].index for each in answers] == [1, 0]
    with pytest.raises(npu.InvalidInputError, match="no sample 2"):
        vision.decode([scores], [output], transforms, task="classify", activation="none")
