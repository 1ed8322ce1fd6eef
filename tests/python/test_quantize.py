"""npu.quantize_model and npu quantize. tests/peers has real models."""

import numpy as np
import onnx
import onnxruntime
import pytest
from command import DIGITS, as_json, npu_command, onnx_model, refusal, saved
from PIL import Image
from vision_models import SETTINGS, Writer, yolov8

import npu
from npu._quantization.calibration import FilterRounder, Histogram
from npu._quantization.quantizer import Quantizer


@pytest.fixture
def detector(tmp_path):
    """One scale cannot hold both its boxes, of up to 640 pixels, and its scores."""
    settings = SETTINGS | {"imgsz": "[64, 640]"}
    (tmp_path / "m.onnx").write_bytes(yolov8(shape=(1, 3, 64, 640), task="detect", **settings))
    (tmp_path / "photos").mkdir()
    colours = np.uint8([[255, 0, 0], [0, 0, 255], [0, 0, 0], [0, 255, 0]])
    for number in range(8):
        cells = colours[np.random.default_rng(number).integers(4, size=(2, 20))]
        Image.fromarray(cells.repeat(32, 0).repeat(32, 1)).save(tmp_path / f"photos/{number}.png")
    return tmp_path / "m.onnx", tmp_path / "photos", tmp_path / "out.onnx"


def integer_products(model):
    """A CPU that cannot multiply bytes widens them to 16 bits."""
    steps = [step for step in npu.load(model).plan() if step.macs]
    return sum("s8" in step.kernel or "s16" in step.kernel for step in steps)


def test_a_detectors_head_stays_in_float(detector):
    model, photos, output = detector
    report = npu.quantize_model(model, photos, output)
    assert (report.measure, report.agreement, report.calibrated, report.held_back) == (
        "objects",
        1,
        6,
        2,
    )
    assert report.float_layers and report.float_share == 0
    assert report.after.size == output.stat().st_size
    assert as_json("compare", model, output, photos)["objects"]["agreement"] == 1
    assert integer_products(output) == 9

    written = onnx.load(output)
    onnx.checker.check_model(written)
    assert written.metadata_props == onnx.load(model).metadata_props
    graph = npu.load(output)
    tensor, _ = npu.vision.prepare(photos / "0.png", graph.inputs[0])
    [theirs] = onnxruntime.InferenceSession(output).run(None, {"image": tensor})
    np.testing.assert_allclose(graph.run([tensor])[0], theirs, rtol=0.02, atol=0.02)


def test_the_command(detector):
    model, photos, output = detector
    outcome = npu_command("quantize", model, photos, "-o", output)
    assert (outcome.code, outcome.err) == (0, "")
    assert [row[0] for row in outcome.rows[1:4]] == ["Size", "Time", "Agreement"]
    assert "being read" in refusal("quantize", model, photos, "-o", model)
    assert "quantized already" in refusal(
        "quantize", output, photos, "-o", output.with_name("q.onnx")
    )
    assert "at least 4 samples" in refusal("quantize", model, photos / "0.png", "-o", output)
    assert "not an .onnx" in refusal("quantize", DIGITS, photos, "-o", output)


@pytest.fixture
def regressor(tmp_path):
    random = np.random.default_rng(0)
    weights = {name: random.standard_normal((16, 16)).astype(np.float32) for name in "vw"}
    nodes = [("MatMul", ["x", "v"], "h"), ("Relu", ["h"], "r"), ("MatMul", ["r", "w"], "y")]
    model = onnx_model(tmp_path / "m.onnx", nodes, {"x": [8, 16]}, {"y": [8, 16]}, weights)
    return model, random.uniform(-1, 1, (12, 8, 16)).astype(np.float32), tmp_path / "out.onnx"


def test_samples_may_be_arrays(regressor):
    model, arrays, output = regressor
    reports = [
        npu.quantize_model(model, samples, output)
        for samples in ([[x] for x in arrays], ({"x": x} for x in arrays), arrays)
    ]
    [agreement] = {each.agreement for each in reports}
    assert reports[0].measure == "values" and 0.99 < agreement < 1
    with pytest.raises(npu.InvalidInputError, match="prepare takes u8"):
        npu.quantize_model(model, arrays, output, scaling="0..1")


def test_a_result_that_falls_short_is_not_written(regressor, tmp_path):
    model, arrays, output = regressor
    output.write_bytes(b"the one before")
    with pytest.raises(npu.AccuracyError, match="nothing was written") as caught:
        npu.quantize_model(model, [[x] for x in arrays], output, min_agreement=1)
    assert caught.value.report.agreement < 1
    for number, x in enumerate(arrays):
        saved(tmp_path / f"in/{number}.npy", x)
    outcome = npu_command(
        "quantize", model, tmp_path / "in", "-o", output, "--min-agreement", 1, "--json"
    )
    assert (outcome.code, outcome.json["passed"], outcome.json["output"]) == (3, False, None)
    assert output.read_bytes() == b"the one before"


def test_a_transformers_sums_stay_in_float_and_its_products_take_bytes(tmp_path):
    random = np.random.default_rng(0)
    # One channel of the running sum is huge, and each block scales it down before reading it.
    outlier = np.float32([3000, *[0] * 31])
    weights = {"outlier": outlier, "gain": 1 / (1 + outlier)}
    nodes = [("Add", ["x", "outlier"], "sum0")]
    for n in range(12):
        weights[f"w{n}"] = random.normal(0, 0.05, (32, 32)).astype(np.float32)
        nodes += [
            ("Mul", [f"sum{n}", "gain"], f"read{n}"),
            ("MatMul", [f"read{n}", f"w{n}"], f"product{n}"),
            ("Add", [f"sum{n}", f"product{n}"], f"sum{n + 1}"),
        ]
    nodes.append(("Sub", ["sum12", "outlier"], "y"))
    model = onnx_model(tmp_path / "m.onnx", nodes, {"x": [1, 8, 32]}, {"y": [1, 8, 32]}, weights)
    samples = random.uniform(-1, 1, (12, 1, 8, 32)).astype(np.float32)
    report = npu.quantize_model(model, samples, tmp_path / "q.onnx")
    assert report.agreement > 0.99 and report.float_share == 0

    written, graph = onnx.load(tmp_path / "q.onnx"), npu.load(tmp_path / "q.onnx")
    assert [node.op_type for node in written.graph.node].count("QuantizeLinear") == 12
    assert integer_products(tmp_path / "q.onnx") == 12
    [theirs] = onnxruntime.InferenceSession(tmp_path / "q.onnx").run(None, {"x": samples[0]})
    np.testing.assert_allclose(graph.run([samples[0]])[0], theirs, atol=0.05)


def test_work_is_counted_at_the_samples_sizes_when_the_file_leaves_them_open(tmp_path):
    weights = {"u": np.ones((8, 3, 3, 3), np.float32), "w": np.ones((8, 50), np.float32)}
    nodes = [
        ("Conv", ["x", "u"], "features"),
        ("ReduceMean", ["features"], "mean", ("axes", [2, 3]), ("keepdims", 0)),
        ("Gemm", ["mean", "w"], "y"),
    ]
    model = onnx_model(tmp_path / "m.onnx", nodes, {"x": [1, 3, "h", "w"]}, {"y": [1, 50]}, weights)
    sample = {"x": np.ones((1, 3, 12, 22), np.float32)}
    layers = Quantizer(model, tmp_path, lambda: [sample]).layers
    assert [each.work for each in layers] == [10 * 20 * 8 * 27, 0, 8 * 50]


def test_samples_with_nothing_in_them_prove_nothing(detector):
    model, _, output = detector
    with pytest.raises(npu.InvalidInputError, match="finds no object"):
        npu.quantize_model(model, [np.zeros((64, 640, 3), np.uint8)] * 4, output)


@pytest.mark.parametrize(
    ("shape", "groups"), [((6, 4, 3, 3), 1), ((4, 1, 3, 3), 4), ((6, 2, 5), 2)]
)
def test_rounding_by_the_inputs_beats_the_nearest(shape, groups):
    random = np.random.default_rng(0)
    weights = random.standard_normal(shape).astype(np.float32)
    scales = np.abs(weights).reshape(shape[0], -1).max(1) / 127
    per_filter = scales.reshape(-1, *[1] * (len(shape) - 1))
    smooth = 3 + np.cumsum(random.normal(0, 0.1, (1, 4, *[40] * (len(shape) - 2))), -1).astype(
        np.float32
    )
    rounder = FilterRounder(weights, groups, [])
    rounder.add(smooth, random)

    def error(rounded):
        write = Writer(smooth.shape)
        model = write.model(write("Conv", "image", rounded * per_filter - weights, group=groups))
        return np.square(npu.load(model).run([smooth])[0]).mean()

    assert error(rounder.round(scales)) < 0.5 * error(np.rint(weights / per_filter))


def test_a_range_is_tightened_only_past_rare_values():
    random = np.random.default_rng(0)
    even, peaked, lopsided = (Histogram(-1, 1) for _ in range(3))
    even.add(random.uniform(-1, 1, 10_000), random)
    peaked.add(random.normal(0, 0.1, 10_000), random)
    lopsided.add(random.uniform(-0.5, 1, 10_000), random)
    assert even.best_shares() == (1, 1)
    assert lopsided.best_shares() == pytest.approx((0.5, 1))
    # Each end comes to about four standard deviations.
    assert peaked.best_shares() == pytest.approx((0.4, 0.4), abs=0.06)


def faint_channels(path, groups, outputs):
    """A residual block whose last channels are 8 times fainter, and count as much."""
    random = np.random.default_rng(0)
    levels = np.float32([1, 1, 1 / 8, 1 / 8])
    weights = {
        "u": (random.normal(size=(1, 1, 3, 4)) * levels).T,
        "b": 3 * levels,
        "v": (random.normal(size=(1, 1, 4, 4)) * levels / levels[:, None]).T,
        "w": random.normal(size=(4, 4 // groups, 1, 1))
        / levels.reshape(groups, -1, 1, 1).repeat(4 // groups, 0),
    }
    nodes = [
        ("Conv", ["x", "u", "b"], "first"),
        ("Relu", ["first"], "rectified"),
        ("Conv", ["rectified", "v"], "second"),
        ("Add", ["second", "rectified"], "sum"),
        ("Conv", ["sum", "w"], "y", ("group", groups)),
    ]
    weights = {name: each.astype(np.float32) for name, each in weights.items()}
    shapes = {name: [1, 4, 32, 32] for name in outputs}
    return onnx_model(path, nodes, {"x": [1, 3, 32, 32]}, shapes, weights)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("outputs", [["y"], ["y", "sum"]])
def test_faint_channels_are_raised_unless_they_are_an_output(tmp_path, groups, outputs):
    model = faint_channels(tmp_path / "m.onnx", groups, outputs)
    samples = np.random.default_rng(1).uniform(-1, 1, (8, 1, 3, 32, 32)).astype(np.float32)
    quantizer = Quantizer(model, tmp_path, lambda: ({"x": each} for each in samples))
    expected = npu.load(model).run([samples[0]])

    def error(layers):
        given = npu.load(quantizer.quantize(layers)).run([samples[0]])
        return max(np.std(a - b) / np.std(b) for a, b in zip(given, expected, strict=True))

    assert error([]) < 1e-5
    assert (error(quantizer.layers) < 0.035) == (outputs == ["y"])


def pooled_then_rectified(path, bias, last="y", outputs=()):
    random = np.random.default_rng(0)
    weights = {
        "u": random.normal(size=(8, 3, 3, 3)) / 5,
        "b": np.array([bias, *[0] * 7]),
        "w": random.normal(size=(4, 8, 3, 3)) / 8,
    }
    nodes = [
        ("Conv", ["x", "u", "b"], "first"),
        ("MaxPool", ["first"], "pooled", ("kernel_shape", [2, 2])),
        ("Relu", ["pooled"], "rectified"),
        ("Conv", ["rectified", "w"], last),
    ]
    weights = {name: each.astype(np.float32) for name, each in weights.items()}
    shapes = {last: [1, 4, 27, 27]} | {name: weights[name].shape for name in outputs}
    samples = np.random.default_rng(1).uniform(-1, 1, (8, 1, 3, 32, 32)).astype(np.float32)
    return onnx_model(path, nodes, {"x": [1, 3, 32, 32]}, shapes, weights), [[x] for x in samples]


@pytest.mark.parametrize(
    "form",
    [{"bias": -3}, {"bias": 0, "last": "first_equalized"}, {"bias": -1, "outputs": ["b"]}],
    ids=["a channel that is large only before the ReLU", "a name in use", "a bias as an output"],
)
def test_raising_channels_does_no_harm(tmp_path, form):
    model, samples = pooled_then_rectified(tmp_path / "m.onnx", **form)
    npu.quantize_model(model, samples, tmp_path / "q.onnx")
    given, expected = (npu.load(each).run(samples[0]) for each in (tmp_path / "q.onnx", model))
    for a, b in zip(given, expected, strict=True):
        assert np.linalg.norm(a - b) < 0.025 * np.linalg.norm(b)


def test_layers_do_not_part_at_a_relu_that_the_quantizer_dropped(tmp_path):
    model, samples = pooled_then_rectified(tmp_path / "m.onnx", -1, outputs=["b"])
    npu.quantize_model(model, samples, tmp_path / "q.onnx")
    sample = saved(tmp_path / "x.npy", *samples[0])
    for pair in ([model, tmp_path / "q.onnx"], [tmp_path / "q.onnx", model]):
        layers = as_json("compare", *pair, sample, "--layers")["layers"]
        assert {row["name"]: row["min_cosine"] for row in layers}["rectified"] > 0.999


def test_samples_take_the_forms_that_a_run_does(regressor):
    model, samples, output = regressor
    npu.quantize_model(model, [[each] for each in samples], output)
    expected = output.read_bytes()
    for form in (np.float64, np.ndarray.tolist):
        npu.quantize_model(model, [{"x": form(each)} for each in samples], output)
        assert output.read_bytes() == expected
