"""Models from scikit-learn, XGBoost and LightGBM, as their converters write them."""

import itertools

import lightgbm
import numpy as np
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
    cross_decomposition,
    datasets,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    random_projection,
    svm,
    tree,
)
from sklearn.base import clone, is_classifier
from tests.onnx.harness import assert_same, run_onnxruntime

import npu

pytestmark = pytest.mark.filterwarnings("ignore")

X, CLASSES = datasets.make_classification(400, 8, n_informative=5, n_classes=3, random_state=0)
X = X.astype(np.float32)
VALUES = X @ np.linspace(-1, 1, 8) + np.sin(3 * X[:, 0])
TRAIN, TEST = slice(300), slice(300, None)
TARGETS = {
    "binary": CLASSES % 2,
    "signs": CLASSES % 2 * 2 - 1,
    "three": CLASSES * 10 + 5,
    "two names": np.array(["no", "yes"])[CLASSES % 2],
    "three names": np.array(["walk", "run", "sit"])[CLASSES],
}
FEW = {"n_estimators": 12, "random_state": 0}
LOGISTIC, RIDGE = linear_model.LogisticRegression(), linear_model.Ridge()
STUMP = tree.DecisionTreeClassifier(max_depth=3, random_state=0)

CLASSIFIERS = [
    LOGISTIC,
    linear_model.LogisticRegressionCV(cv=2),
    linear_model.RidgeClassifier(),
    linear_model.SGDClassifier(random_state=0),
    linear_model.SGDClassifier(loss="log_loss", random_state=0),
    linear_model.SGDClassifier(loss="modified_huber", random_state=0),
    linear_model.Perceptron(),
    svm.LinearSVC(),
    *(svm.SVC(kernel=kernel) for kernel in ("linear", "poly", "rbf", "sigmoid")),
    svm.SVC(probability=True, random_state=0),
    svm.NuSVC(probability=True, random_state=0),
    tree.DecisionTreeClassifier(random_state=0),
    tree.ExtraTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(**FEW),
    ensemble.ExtraTreesClassifier(**FEW),
    ensemble.GradientBoostingClassifier(**FEW),
    ensemble.HistGradientBoostingClassifier(max_iter=12),
    ensemble.AdaBoostClassifier(**FEW),
    ensemble.BaggingClassifier(**FEW),
    ensemble.VotingClassifier(
        [("a", LOGISTIC), ("b", STUMP)], voting="soft", flatten_transform=False
    ),
    ensemble.StackingClassifier([("a", LOGISTIC), ("b", STUMP)]),
    naive_bayes.GaussianNB(),
    naive_bayes.BernoulliNB(),
    pipeline.make_pipeline(preprocessing.MinMaxScaler(), naive_bayes.MultinomialNB()),
    neighbors.KNeighborsClassifier(),
    neighbors.KNeighborsClassifier(weights="distance"),
    neural_network.MLPClassifier((16,), max_iter=30, random_state=0),
    discriminant_analysis.LinearDiscriminantAnalysis(),
    discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.1),
    calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
    calibration.CalibratedClassifierCV(LOGISTIC, cv=2, method="isotonic"),
    multiclass.OneVsRestClassifier(LOGISTIC),
    pipeline.make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(4), svm.SVC()),
]
OTHERS = [
    RIDGE,
    linear_model.LinearRegression(),
    linear_model.Lasso(0.1),
    linear_model.ElasticNet(0.1),
    linear_model.BayesianRidge(),
    linear_model.HuberRegressor(),
    linear_model.SGDRegressor(random_state=0),
    linear_model.TweedieRegressor(),
    *(svm.SVR(kernel=kernel) for kernel in ("linear", "poly", "rbf", "sigmoid")),
    svm.NuSVR(),
    svm.LinearSVR(random_state=0),
    svm.OneClassSVM(),
    tree.DecisionTreeRegressor(random_state=0),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.ExtraTreesRegressor(**FEW),
    ensemble.GradientBoostingRegressor(**FEW),
    ensemble.HistGradientBoostingRegressor(max_iter=12),
    ensemble.AdaBoostRegressor(**FEW),
    ensemble.BaggingRegressor(**FEW),
    ensemble.IsolationForest(**FEW),
    ensemble.VotingRegressor([("a", RIDGE), ("b", svm.SVR())]),
    neighbors.KNeighborsRegressor(),
    neighbors.LocalOutlierFactor(novelty=True),
    neural_network.MLPRegressor(hidden_layer_sizes=(16,), max_iter=30, random_state=0),
    gaussian_process.GaussianProcessRegressor(),
    cross_decomposition.PLSRegression(),
    cluster.KMeans(3, random_state=0),
    mixture.GaussianMixture(3, reg_covar=0.1, random_state=0),
    preprocessing.StandardScaler(),
    preprocessing.MinMaxScaler(),
    preprocessing.MaxAbsScaler(),
    preprocessing.RobustScaler(),
    *(preprocessing.Normalizer(norm) for norm in ("l1", "l2", "max")),
    preprocessing.Binarizer(threshold=0.5),
    preprocessing.PolynomialFeatures(),
    preprocessing.PowerTransformer(),
    preprocessing.KBinsDiscretizer(encode="ordinal"),
    preprocessing.KBinsDiscretizer(encode="onehot-dense"),
    decomposition.PCA(3),
    decomposition.TruncatedSVD(3),
    decomposition.KernelPCA(3, kernel="rbf"),
    random_projection.GaussianRandomProjection(3, random_state=0),
    feature_selection.SelectKBest(feature_selection.f_regression, k=3),
    feature_selection.VarianceThreshold(1.5),
    compose.make_column_transformer(
        (preprocessing.StandardScaler(), [0, 3]), (preprocessing.Normalizer(), [1, 2, 5])
    ),
    pipeline.make_union(decomposition.PCA(2), preprocessing.MinMaxScaler()),
]


def short(estimator):
    return "".join(repr(estimator).split())[:60]


def agree(model, x, **tolerances):
    """A ZipMap's dicts are rows here, and a class's name is its place among the model's labels."""
    model = model.SerializeToString()
    graph = npu.load(model)
    for rows in (x, x[:1]):
        inputs = {graph.inputs[0].name: rows}
        expected = run_onnxruntime(model, inputs)
        for index, output in enumerate(expected):
            if isinstance(output, list):
                ordered = npu.vision.labels(model) if isinstance(min(output[0]), str) else output[0]
                expected[index] = np.float32([[row[key] for key in ordered] for row in output])
            elif output.dtype == object:
                expected[index] = np.vectorize(list(npu.vision.labels(model)).index)(output)
        assert_same(graph.run(inputs), expected, **{"rtol": 1e-4, "atol": 1e-4} | tolerances)


def convert(estimator, x, y, **options):
    fitted = clone(estimator).fit(x[TRAIN], y[TRAIN])
    return skl2onnx.to_onnx(fitted, x[:1], target_opset={"": 18, "ai.onnx.ml": 3}, **options)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=short)
def test_classifiers(estimator, target):
    agree(convert(estimator, X, TARGETS[target]), X[TEST])


def test_one_against_one():
    """Its converter writes a valid model only for classes that are numbers."""
    agree(convert(multiclass.OneVsOneClassifier(svm.LinearSVC()), X, CLASSES), X[TEST])


def test_a_classifier_of_several_outputs():
    estimator, y = multioutput.MultiOutputClassifier(LOGISTIC), np.stack([CLASSES, CLASSES % 2], 1)
    model = convert(estimator, X, y, options={"zipmap": False}).SerializeToString()
    labels, chances = run_onnxruntime(model, {"X": X[TEST]})
    assert_same(npu.load(model).run([X[TEST]]), [labels, *chances])


@pytest.mark.parametrize("estimator", OTHERS, ids=short)
def test_regressors_and_transforms(estimator):
    agree(convert(estimator, X, VALUES), X[TEST])


@pytest.mark.parametrize("target", ["binary", "three"])
@pytest.mark.parametrize(
    "options", [{"zipmap": False}, {"raw_scores": True}, {"zipmap": "columns"}], ids=str
)
@pytest.mark.parametrize(
    "estimator", [LOGISTIC, ensemble.GradientBoostingClassifier(**FEW)], ids=short
)
def test_the_converters_options(estimator, options, target):
    agree(convert(estimator, X, TARGETS[target], options=options), X[TEST])


@pytest.mark.parametrize(
    ("estimator", "dtype"),
    [
        *itertools.product(
            [RIDGE, LOGISTIC, preprocessing.StandardScaler()], [np.float64, np.int64]
        ),
        *itertools.product([STUMP, ensemble.RandomForestRegressor(**FEW)], [np.int64]),
    ],
    ids=short,
)
def test_other_input_types(estimator, dtype):
    x = (X * 3).astype(dtype)
    options = {"zipmap": False} if is_classifier(estimator) else None
    agree(convert(estimator, x, CLASSES, options=options), x[TEST])


@pytest.mark.parametrize(
    "estimator",
    [RIDGE, ensemble.RandomForestRegressor(**FEW), multioutput.MultiOutputRegressor(svm.SVR())],
    ids=short,
)
def test_several_targets(estimator):
    agree(convert(estimator, X, np.stack([VALUES, CLASSES], 1)), X[TEST])


@pytest.mark.parametrize(
    "estimator",
    [
        preprocessing.OneHotEncoder(handle_unknown="ignore"),
        preprocessing.OneHotEncoder(drop="first"),
        preprocessing.OrdinalEncoder(),
        preprocessing.TargetEncoder(target_type="continuous"),
    ],
    ids=short,
)
def test_encoders_of_numbers(estimator):
    x = np.clip(X, -2, 2).astype(np.int64) * 7
    agree(convert(estimator, x, VALUES), x[TEST])


def with_gaps():
    return np.where(np.random.default_rng(0).random(X.shape) < 0.15, np.nan, X)


@pytest.mark.parametrize(
    "estimator",
    [
        impute.SimpleImputer(),
        impute.KNNImputer(),
        ensemble.HistGradientBoostingRegressor(max_iter=12),
    ],
    ids=short,
)
def test_missing_values(estimator):
    agree(convert(estimator, with_gaps(), VALUES), with_gaps()[TEST])


INPUT = [("x", FloatTensorType([None, 8]))]
BOOSTED = [("binary", CLASSES % 2), ("three", CLASSES), ("values", VALUES)]


@pytest.mark.parametrize("forest", [False, True])
@pytest.mark.parametrize(("name", "y"), BOOSTED, ids=dict(BOOSTED))
def test_xgboost(name, y, forest):
    kind = "XGB" + "RF" * forest + ("Regressor" if name == "values" else "Classifier")
    fitted = getattr(xgboost, kind)(**FEW).fit(with_gaps()[TRAIN], y[TRAIN])
    agree(onnxmltools.convert_xgboost(fitted, initial_types=INPUT), with_gaps()[TEST])


@pytest.mark.parametrize("categorical", [[], [0]])
@pytest.mark.parametrize(
    ("name", "y"), [*BOOSTED, ("names", TARGETS["three names"])], ids=lambda each: str(each)[:6]
)
def test_lightgbm(name, y, categorical):
    x = with_gaps()
    x[:, 0] = np.floor(np.abs(X[:, 0]) * 3)
    kind = lightgbm.LGBMRegressor if name == "values" else lightgbm.LGBMClassifier
    estimator = kind(verbose=-1, min_data_per_group=5, cat_smooth=1, **FEW)
    estimator.fit(x[TRAIN], y[TRAIN], categorical_feature=categorical)
    agree(onnxmltools.convert_lightgbm(estimator, initial_types=INPUT), x[TEST])
