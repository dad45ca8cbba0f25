"""Seeded models of scikit-learn, LightGBM and XGBoost, each as (name, ONNX model, unseen rows)."""

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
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
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline

QUIET = {"n_jobs": 1, "verbose": -1}


class Data:
    """Its first feature is a category, from 0 to 5."""

    def __init__(self, count, unseen, features, missing=0.0):
        rng = np.random.default_rng(0)
        x = rng.standard_normal((count + unseen, features)).astype(np.float32)
        x[:, 0] = rng.integers(0, 6, len(x))
        signal = np.sin(x @ rng.standard_normal((features, 4)) / 3).sum(1) + x[:, 0] % 2
        self.values = (signal + rng.standard_normal(len(x)) / 3)[:count]
        x[rng.random(x.shape) < missing] = np.nan
        self.x, self.unseen = x[:count], x[count:]

    def classes(self, count):
        return np.digitize(self.values, np.quantile(self.values, np.arange(1, count) / count))

    def targets(self, estimator):
        if not is_classifier(estimator):
            return {"": self.values}
        names = np.array(["high", "low", "médium"])
        return {
            ", 2 classes": self.classes(2),
            ", 4 classes": self.classes(4) * 3 - 2,
            ", strings": names[self.classes(3)],
        }


def converted(estimator, rows, options=None):
    inputs = [("x", FloatTensorType([None, rows.shape[1]]))]
    if isinstance(estimator, lightgbm.LGBMModel):
        return onnxmltools.convert_lightgbm(estimator, initial_types=inputs, zipmap=not options)
    if isinstance(estimator, xgboost.XGBModel):
        return onnxmltools.convert_xgboost(estimator, initial_types=inputs)
    types = skl2onnx.common.data_types
    kind = types.FloatTensorType if rows.dtype == np.float32 else types.DoubleTensorType
    inputs = [("x", kind([None, rows.shape[1]]))]
    return skl2onnx.convert_sklearn(
        estimator, initial_types=inputs, options=options, target_opset={"": 18, "ai.onnx.ml": 3}
    )


def for_missing_values():
    few = {"n_estimators": 15}
    return [
        tree.DecisionTreeClassifier(),
        tree.DecisionTreeRegressor(),
        ensemble.RandomForestClassifier(**few),
        ensemble.RandomForestRegressor(**few),
        ensemble.HistGradientBoostingClassifier(max_iter=15),
        ensemble.HistGradientBoostingRegressor(max_iter=15),
        make_pipeline(impute.SimpleImputer(strategy="median"), linear_model.LogisticRegression()),
        make_pipeline(
            impute.SimpleImputer(),
            preprocessing.RobustScaler(),
            ensemble.GradientBoostingClassifier(**few),
        ),
        lightgbm.LGBMClassifier(**few, **QUIET),
        lightgbm.LGBMRegressor(**few, **QUIET),
        lightgbm.LGBMRegressor(**few, **QUIET, boosting_type="rf", subsample=0.7, subsample_freq=1),
        xgboost.XGBClassifier(**few, n_jobs=1),
        xgboost.XGBRegressor(**few, n_jobs=1),
        xgboost.XGBRFRegressor(**few, n_jobs=1),
    ]


def for_full_rows():
    few = {"n_estimators": 8}
    logistic = linear_model.LogisticRegression()
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [0]),
        (preprocessing.StandardScaler(), [1, 2, 3]),
        (preprocessing.Binarizer(), [4]),
        (preprocessing.KBinsDiscretizer(4, encode="onehot-dense"), [5]),
    )
    voters = [("a", logistic), ("b", naive_bayes.GaussianNB())]
    return [
        make_pipeline(preprocessing.MinMaxScaler(), preprocessing.Normalizer(), logistic),
        make_pipeline(preprocessing.PolynomialFeatures(), linear_model.Ridge()),
        make_pipeline(columns, logistic),
        make_pipeline(decomposition.PCA(4), svm.LinearSVR()),
        make_pipeline(feature_selection.SelectKBest(k=4), linear_model.RidgeClassifier()),
        make_pipeline(preprocessing.StandardScaler(), svm.SVC(probability=True)),
        svm.SVC(kernel="poly"),
        svm.SVC(kernel="sigmoid"),
        svm.NuSVC(),
        svm.SVR(),
        svm.LinearSVC(),
        svm.OneClassSVM(),
        linear_model.SGDClassifier(loss="log_loss"),
        linear_model.BayesianRidge(),
        ensemble.ExtraTreesClassifier(**few),
        ensemble.GradientBoostingRegressor(**few),
        ensemble.AdaBoostClassifier(**few),
        ensemble.AdaBoostRegressor(**few),
        ensemble.BaggingClassifier(**few),
        ensemble.IsolationForest(**few),
        ensemble.VotingClassifier(voters, voting="soft", flatten_transform=False),
        ensemble.StackingClassifier(voters),
        calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2),
        multiclass.OneVsRestClassifier(logistic),
        discriminant_analysis.LinearDiscriminantAnalysis(),
        naive_bayes.BernoulliNB(),
        neighbors.KNeighborsClassifier(),
        neighbors.KNeighborsRegressor(),
        neural_network.MLPClassifier((16,), max_iter=30),
        cluster.KMeans(3),
        mixture.GaussianMixture(2),
    ]


def name_of(estimator):
    steps = [step for _, step in getattr(estimator, "steps", [("", estimator)])]
    return " + ".join(type(step).__name__ for step in steps)


def pipelines():
    np.random.seed(0)  # The estimators draw from it.
    gappy, full = Data(400, 300, 8, missing=0.1), Data(300, 300, 8)
    for data, estimators in (gappy, for_missing_values()), (full, for_full_rows()):
        for estimator in estimators:
            targets = data.targets(estimator)
            if isinstance(estimator, xgboost.XGBClassifier):  # It takes only 0, 1, ...
                targets = {f", {count} classes": data.classes(count) for count in (2, 4)}
            for suffix, y in targets.items():
                name = name_of(estimator) + suffix + (", missing values" if data is gappy else "")
                yield name, converted(clone(estimator).fit(data.x, y), data.x), data.unseen

    categories = lightgbm.LGBMRegressor(n_estimators=15, min_data_per_group=5, **QUIET)
    categories.fit(gappy.x, gappy.values, categorical_feature=[0])
    yield "LGBMRegressor, categories", converted(categories, gappy.x), gappy.unseen
    two = multioutput.MultiOutputRegressor(svm.SVR()).fit(full.x, np.c_[full.values, full.x[:, 1]])
    yield name_of(two), converted(two, full.x), full.unseen
    wide, unseen = full.x.astype(np.float64), full.unseen.astype(np.float64)
    for estimator, options in [
        (linear_model.LinearRegression(), None),
        (neighbors.KNeighborsRegressor(), {"optim": "cdist"}),
        (gaussian_process.GaussianProcessRegressor(alpha=0.1), {"optim": "cdist"}),
    ]:
        model = converted(estimator.fit(wide, full.values), wide, options)
        yield f"{name_of(estimator)}, float64", model, unseen


def forests():
    data = Data(5000, 10_000, 28)
    plain = {"zipmap": False}  # Making maps would take ONNX Runtime longer than the trees do.
    deep = {"n_estimators": 500, "random_state": 0, "n_jobs": -1}
    for name, estimator, y, options in [
        (
            "XGBoost, depth 3",
            xgboost.XGBRegressor(n_estimators=500, max_depth=3),
            data.values,
            None,
        ),
        ("XGBoost, depth 6", xgboost.XGBClassifier(n_estimators=500), data.classes(2), None),
        (
            "LightGBM, 31 leaves",
            lightgbm.LGBMRegressor(n_estimators=500, verbose=-1),
            data.values,
            plain,
        ),
        (
            "Random forest, 3 classes",
            ensemble.RandomForestClassifier(**deep),
            data.classes(3),
            plain,
        ),
        (
            "Random forest, regression",
            ensemble.RandomForestRegressor(**deep, max_features="sqrt", min_samples_leaf=2),
            data.values,
            None,
        ),
    ]:
        yield name, converted(estimator.fit(data.x, y), data.x, options), data.unseen
