"""The domain ai.onnx.ml. tests/peers has models from the libraries that write it."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import npu

from .harness import build, check_model, floats, node, run_onnxruntime

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
# Few values, so that features often equal thresholds.
SPECIAL = [-np.inf, -2.5, -1e-40, -0.0, 0.0, 0.1, 1, 3, np.inf]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]


def classical(op, x, outputs=1, version=3, **attributes):
    names = [f"y{index}" for index in range(outputs)]
    only = node(op, ["x"], names, domain="ai.onnx.ml", **attributes)
    model = onnx.load_from_string(build([only], {"x": x}, shapes={"x": [None, *x.shape[1:]]}))
    model.opset_import[1].version = version
    return model.SerializeToString(), {"x": x}


def features(rng, rows, dtype=np.float32):
    return rng.choice([*SPECIAL, np.nan], (rows, 4)).astype(dtype)


def random_trees(rng, votes, targets, count=11):
    """The attributes of the older operators."""
    nodes, weights = [], []
    for tree in range(count):
        depths = [0]
        for number, depth in enumerate(depths):
            if rng.random() < 0.1 + depth / 6:
                nodes.append((tree, number, 0, "LEAF", 0.0, 0, 0, 0))
                for target in rng.permutation(targets)[: rng.integers(1, targets + 1)]:
                    weights.append((tree, number, int(target), rng.normal()))
                continue
            test = (int(rng.integers(4)), f"BRANCH_{rng.choice(MODES)}", rng.choice(SPECIAL))
            nodes.append((tree, number, *test, len(depths), len(depths) + 1, int(rng.integers(2))))
            depths += [depth + 1] * 2
    columns = (
        "treeids nodeids featureids modes values truenodeids falsenodeids missing_value_tracks_true"
    )
    names = [f"nodes_{name}" for name in columns.split()]
    names += [f"{votes}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*weights, strict=True)], strict=True))


@pytest.mark.parametrize("rows", [1, 5, 700])
@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_random_regression_trees(rng, rows, targets, aggregate):
    trees = random_trees(rng, "target", targets)
    options = {
        "n_targets": targets,
        "aggregate_function": aggregate,
        "base_values": [0.5] * targets,
    }
    check_model(*classical("TreeEnsembleRegressor", features(rng, rows), **trees, **options))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_random_classifying_trees(rng, transform):
    options = {"classlabels_int64s": [7, -1, 3], "post_transform": transform}
    trees = random_trees(rng, "class", 3)
    check_model(*classical("TreeEnsembleClassifier", features(rng, 40), 2, **trees, **options))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_newer_form_with_sets(rng, dtype):
    # Each tree is a chain, whose links lie in the file from the last to the first.
    count = 12
    modes = rng.permutation([0, 1, 2, 3, 4, 6, 6, 6, 0, 1, 2, 3]).astype(np.uint8)
    attributes = {
        "n_targets": 2,
        "tree_roots": [3, 7, 11],
        "nodes_featureids": rng.integers(4, size=count).tolist(),
        "nodes_modes": numpy_helper.from_array(modes),
        "nodes_splits": numpy_helper.from_array(rng.choice(SPECIAL, count).astype(dtype)),
        "nodes_missing_value_tracks_true": rng.integers(2, size=count).tolist(),
        "nodes_trueleafs": [1] * count,
        "nodes_truenodeids": list(range(count)),
        "nodes_falseleafs": [1, 0, 0, 0] * 3,
        "nodes_falsenodeids": [12, 0, 1, 2, 13, 4, 5, 6, 14, 8, 9, 10],
        "membership_values": numpy_helper.from_array(
            np.array([1, 3, np.nan, 0, np.nan, 7, 1, 40, np.nan], dtype)
        ),
        "leaf_targetids": rng.integers(2, size=15).tolist(),
        "leaf_weights": numpy_helper.from_array(floats(rng, 15, dtype=dtype)),
    }
    model, inputs = classical("TreeEnsemble", features(rng, 300, dtype), version=5, **attributes)
    check_model(model, inputs)

    attributes["membership_values"] = numpy_helper.from_array(np.array([1, np.nan, 0], dtype))
    model, _ = classical("TreeEnsemble", features(rng, 1, dtype), version=5, **attributes)
    with pytest.raises(npu.InvalidModelError, match="membership_values are too few"):
        npu.load(model)


STUMP = {
    "nodes_treeids": [0] * 3,
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.0] * 3,
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "class_treeids": [0, 0],
    "class_nodeids": [1, 2],
    "class_ids": [0, 0],
    "class_weights": [0.25, 1.0],
    "classlabels_strings": ["still", "moving"],
}
ROWS = np.float32([[0, -1], [0, 1]])


def test_class_names_become_indices_and_labels():
    model, inputs = classical("TreeEnsembleClassifier", ROWS, 2, **STUMP)
    graph = npu.load(model)
    classes, chances = graph.run(inputs)
    assert (
        list(npu.vision.labels(model))
        == list(npu.vision.describe(graph).labels)
        == ["still", "moving"]
    )
    assert (classes.tolist(), chances.tolist()) == ([0, 1], [[0.75, 0.25], [0, 1]])
    assert run_onnxruntime(model, inputs)[0].tolist() == ["still", "moving"]


def test_margins_that_are_all_positive_are_still_margins():
    model, inputs = classical("TreeEnsembleClassifier", ROWS, 2, post_transform="LOGISTIC", **STUMP)
    second = 1 / (1 + np.exp(-np.float32([0.25, 1])))
    check_model(model, inputs, expected=[np.array([1, 1]), np.stack([1 - second, second], 1)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_falsenodeids": [5, 0, 0]}, "no node 5"),
        ({"nodes_nodeids": [0, 1, 1]}, "one id"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_featureids": [2, 0, 0]}, "read 3 features"),
        ({"class_ids": [0, 9]}, "target 9"),
        ({"nodes_values": [0.0]}, "1 entries, not 3"),
    ],
)
def test_damaged_trees(change, message):
    model, inputs = classical("TreeEnsembleClassifier", ROWS, 2, **STUMP | change)
    with pytest.raises(npu.Error, match=message):
        npu.load(model).run(inputs)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_classifiers(rng, transform):
    weights = {"coefficients": floats(rng, 12), "intercepts": floats(rng, 3)}
    options = {"classlabels_ints": [4, 2, 9], "post_transform": transform}
    check_model(
        *classical("LinearClassifier", floats(rng, 9, 4), 2, version=1, **weights, **options)
    )


def test_probit():
    x = np.linspace(0.01, 0.99, 21, dtype=np.float32)[:, None]
    model, inputs = classical("LinearRegressor", x, coefficients=[1.0], post_transform="PROBIT")
    check_model(model, inputs, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("has_chances", [False, True])
@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_classifiers(rng, classes, has_chances, kernel):
    pairs, sizes = classes * (classes - 1) // 2, rng.integers(1, 5, classes)
    # Sensors' values lie far from the origin.
    origin = 1000 if kernel == "RBF" else 0
    attributes = {
        "classlabels_ints": list(range(classes)),
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.5, 3],
        "vectors_per_class": sizes,
        "support_vectors": floats(rng, sizes.sum() * 3) + origin,
        "coefficients": floats(rng, sizes.sum() * (classes - 1)),
        "rho": floats(rng, pairs),
    } | ({"prob_a": floats(rng, pairs), "prob_b": floats(rng, pairs)} if has_chances else {})
    check_model(
        *classical("SVMClassifier", floats(rng, 30, 3) + origin, 2, **attributes), atol=1e-4
    )


GAPS = np.float32([[1, np.nan, -3], [0, 0, 0], [-1, -2, 5]])
CODES = np.array([[3, -1, 8], [8, 0, 3]])


@pytest.mark.parametrize(
    ("op", "x", "attributes"),
    [
        ("Scaler", CODES, {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 1.0, 2.0]}),
        *(("Normalizer", CODES - 3, {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Normalizer", GAPS[1:], {"norm": "L2"}),
        ("Binarizer", GAPS[1:], {"threshold": -1.0}),
        (
            "Imputer",
            GAPS,
            {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan},
        ),
        ("Imputer", CODES, {"imputed_value_int64s": [5], "replaced_value_int64": -1}),
        ("OneHotEncoder", CODES, {"cats_int64s": [8, 3]}),
        (
            "LabelEncoder",
            CODES,
            {"keys_int64s": [8, 3], "values_floats": [0.5, 2.0], "default_float": 9.0},
        ),
        ("LabelEncoder", GAPS[1:], {"keys_floats": [0.0, 5.0], "values_int64s": [4, 6]}),
        ("FeatureVectorizer", GAPS, {"inputdimensions": [5]}),
        ("FeatureVectorizer", CODES, {"inputdimensions": [2]}),
    ],
)
def test_features(op, x, attributes):
    check_model(*classical(op, x, **attributes))


@pytest.mark.parametrize("count", [1, 2, 3, 8, 100])
@pytest.mark.parametrize("kind", ["int64s", "floats"])
def test_a_label_encoder_finds_each_of_its_keys(rng, kind, count):
    dtype = np.int64 if kind == "int64s" else np.float32
    keys = rng.permutation(np.arange(-count, count))[:count].astype(dtype)
    x = np.arange(-count - 1, count + 1).astype(dtype)
    if kind == "floats":
        keys[1:2], x[0] = np.nan, np.nan
    table = {f"keys_{kind}": keys.tolist(), "values_int64s": list(range(count))}
    model, inputs = classical("LabelEncoder", x[None], **table)
    found = (x[:, None] == keys) | (np.isnan(x[:, None]) & np.isnan(keys))
    (y,) = npu.load(model).run(inputs)
    np.testing.assert_array_equal(y[0], np.where(found.any(1), found.argmax(1), -1))


def test_an_unknown_category_is_bad_input_if_the_model_says_so():
    model, inputs = classical("OneHotEncoder", CODES, cats_int64s=[8, 3], zeros=0)
    check_model(model, {"x": np.full((1, 3), 8)})
    with pytest.raises(npu.InvalidInputError, match="none of its categories"):
        npu.load(model).run(inputs)


def test_class_names_are_not_numbers():
    classify = node("TreeEnsembleClassifier", ["x"], ["name", "p"], domain="ai.onnx.ml", **STUMP)
    with pytest.raises(npu.UnsupportedError, match=r"Cast \(it reads strings"):
        npu.load(build([classify, node("Cast", ["name"], to=7)], {"x": ROWS}))
