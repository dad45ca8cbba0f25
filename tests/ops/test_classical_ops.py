"""The ops of ai.onnx.ml other than trees, and the labels of classifiers."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from ops.against_onnxruntime import Fixed, Open, check_node, run_node
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
    random,
    save,
)
from support.programs import atc

X = random(9, 4)
GAPS = np.float32([[1, np.nan, 0, 2], [np.nan, 3, -0.0, 1.5], [-1, 2, 7, 1]])


def check(op, x, *more, **attrs):
    outputs = 2 if op.endswith("Classifier") else 1
    check_node(f"ai.onnx.ml:{op}", [Open(x, 0), *more], outputs, **attrs)


def numbers(count, seed=1):
    return random(count, seed=seed).tolist()


def test_scaler_and_linear_regressor():
    model = onnx_model(
        """(float[N,2] x) => (y) {
          scaled = ai.onnx.ml.Scaler<offset=[1.0,2.0], scale=[0.5,2.0]>(x)
          y = ai.onnx.ml.LinearRegressor<coefficients=[0.3,-0.2], intercepts=[1.0]>(scaled)
        }"""
    )
    x = random(3, 2)
    wanted = np.float32((x - [1, 2]) * [0.5, 2] @ [[0.3], [-0.2]] + 1)
    assert_outputs(compile_model(model).run({"x": x}), [wanted])


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("scores", [1, 3])
def test_linear_classifier(transform, scores):
    terms = {"coefficients": numbers(4 * scores), "intercepts": numbers(scores)}
    labels = [4, -1, 9][: max(scores, 2)]
    check("LinearClassifier", X, **terms, classlabels_ints=labels, post_transform=transform)


def test_more_coefficients_than_features():
    terms = {"coefficients": numbers(18), "intercepts": numbers(3)}
    check("LinearClassifier", X, **terms, classlabels_ints=[0, 1, 2])
    check("LinearRegressor", X, **terms, targets=3)


@pytest.mark.parametrize(("width", "given"), [(None, 3), (5, 5)])
def test_rows_of_another_width_are_refused(width, given):
    model = onnx_model(
        f"""(float[N,{width or "C"}] x) => (y) {{
          y = ai.onnx.ml.LinearRegressor<coefficients={numbers(4)}>(x)
        }}"""
    )
    with pytest.raises(Exception, match=f"rows of 4 features, not of {given}"):
        compile_model(model).run({"x": random(2, given)})


@pytest.mark.parametrize("transform", ["PROBIT", "SOFTMAX_ZERO"])
def test_transforms_of_small_scores(transform):
    x = np.float32([[0.01, 0.3], [0.5, 0.99], [0, 0.7]])
    check("LinearRegressor", x, coefficients=[1.0, 0, 0, 1], targets=2, post_transform=transform)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("one_class", [0, 1])
def test_svm_regressor(kernel, one_class):
    terms = {"support_vectors": numbers(20), "coefficients": numbers(5), "rho": [0.1]}
    shape = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3], "one_class": one_class}
    check("SVMRegressor", X, n_supports=5, **terms, **shape)


def test_an_rbf_kernel_far_from_the_origin():
    terms = {"support_vectors": (X[:5] + 3000).ravel().tolist(), "coefficients": numbers(5)}
    shape = {"kernel_type": "RBF", "kernel_params": [0.3, 0, 0]}
    check("SVMRegressor", X + 3000, n_supports=5, rho=[0.1], **terms, **shape)
    endless = np.float32([[np.inf, 0, 1, -np.inf], [-np.inf, 1, 1, 1], [np.inf, np.nan, 0, 0]])
    check("SVMRegressor", endless, n_supports=5, rho=[0.1], **terms, **shape)


@pytest.mark.parametrize("counts", [[2, 3], [2, 1, 3], [1, 2, 2, 1, 3]])
@pytest.mark.parametrize("probabilities", [False, True])
def test_svm_classifier(counts, probabilities):
    classes, vectors = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    check(
        "SVMClassifier",
        X,
        kernel_type="RBF",
        kernel_params=[0.2, 0, 0],
        support_vectors=numbers(4 * vectors),
        vectors_per_class=counts,
        coefficients=numbers((classes - 1) * vectors),
        rho=[value / 9 for value in numbers(pairs)],
        classlabels_ints=range(3, 3 + classes),
        **({"prob_a": [-4.0] * pairs, "prob_b": numbers(pairs, 2)} if probabilities else {}),
    )


def test_svms_with_no_support_vectors():
    shared = {"rho": [0.1], "kernel_params": [0.0, 0, 0]}
    check("SVMRegressor", X, coefficients=numbers(4), **shared)
    check("SVMClassifier", X, coefficients=numbers(12), classlabels_ints=[3, 1, 2], **shared)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_scaler(dtype):
    check("Scaler", (X * 9).astype(dtype), offset=numbers(4), scale=numbers(4, 2))


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm):
    check("Normalizer", np.float32([[-4, 2], [0, 0], [-1, -2], [0, -1]]), norm=norm)


def test_imputer_and_binarizer():
    check("Imputer", GAPS, imputed_value_floats=numbers(4), replaced_value_float=np.nan)
    check("Imputer", GAPS, imputed_value_floats=[5.0])
    check("Imputer", np.int64([[1, -1]]), imputed_value_int64s=[7, 8], replaced_value_int64=-1)
    check("Binarizer", X, threshold=float(X[0, 0]))


def test_label_encoder():
    keys = [2.0, np.nan, 0.0, 7.0, 1.0]
    check("LabelEncoder", GAPS, ml_opset=4, keys_floats=keys, values_int64s=range(5))
    large = np.int64([2**60, 2**60 + 1, -3, 0])
    check("LabelEncoder", large, keys_int64s=[0, 2**60, 0], values_floats=[1.0, 2, 3])
    table = {"keys_tensor": np.float64([1, 2]), "values_tensor": np.int64([5, 6])}
    table = {key: numpy_helper.from_array(value) for key, value in table.items()}
    default = numpy_helper.from_array(np.int64([9]))
    check("LabelEncoder", np.float64(GAPS), ml_opset=4, default_tensor=default, **table)


def test_one_hot_encoder():
    check("OneHotEncoder", GAPS, cats_int64s=[2, 0, 1])
    check("OneHotEncoder", np.int64([3, 1]), cats_int64s=[1, 3], zeros=0)
    with pytest.raises(Exception, match="1 of its values are in no category"):
        run_node("ai.onnx.ml:OneHotEncoder", [np.int64([3, 2])], cats_int64s=[1, 3], zeros=0)


def test_choosing_features():
    check("ArrayFeatureExtractor", X, Fixed([[3], [0]]))
    check("ArrayFeatureExtractor", np.int64([5, 6, 7]), np.int64([2, 2, 0, 1]))
    check("FeatureVectorizer", X, X[:, :1], inputdimensions=[3, 2])


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances(metric, dtype):
    operands = [Open(X.astype(dtype), 0), Fixed(random(3, 4), dtype)]
    check_node("com.microsoft:CDist", operands, metric=metric)


def classifier(labels, tail, outputs):
    return onnx_model(
        f"""(float[N,4] x) => ({outputs}) {{
          best, scores = ai.onnx.ml.LinearClassifier<
            coefficients={numbers(12)}, intercepts=[0.0,0.1,0.2], {labels}>(x)
          {tail}
        }}"""
    )


STRINGS = 'classlabels_strings=["b", "é\\"", "a"]'


@pytest.mark.parametrize(
    ("labels", "keys"),
    [(STRINGS, STRINGS), ("classlabels_ints=[4,2,9]", "classlabels_int64s=[4,2,9]")],
)
def test_a_final_zipmap_is_its_tensor(labels, keys):
    tail = f"maps = ai.onnx.ml.ZipMap<{keys}>(scores)"
    model = classifier(labels, tail, "maps")
    key = TensorProto.STRING if keys == STRINGS else TensorProto.INT64
    entry = helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(entry))
    (maps,) = onnxruntime_outputs(model, {"x": X})
    compiled = compile_model(model)
    columns = json.loads(compiled.metadata.custom["zipmap.maps"])
    assert_outputs(
        compiled.run({"x": X}), [np.float32([[row[k] for k in columns] for row in maps])]
    )
    assert "Note: output 'maps' is a tensor" in atc("--model=model.onnx", "--output=model")


@pytest.mark.parametrize(
    ("labels", "tail"),
    [
        (STRINGS, "y = Cast<to=8>(best)"),
        ("classlabels_ints=[0,1,2]", "y = ai.onnx.ml.ArrayFeatureExtractor(names, best)"),
        (
            "classlabels_ints=[4,2,9]",
            'y = ai.onnx.ml.LabelEncoder<keys_int64s=[2,4], values_strings=["x","y"]>(best)',
        ),
    ],
)
def test_string_labels_are_numbered(labels, tail):
    model = classifier(labels, tail, "y")
    model.opset_import[1].version = 2
    model.graph.initializer.append(helper.make_tensor("names", TensorProto.STRING, [3], [*"zyx"]))
    model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(TensorProto.STRING, None))
    (wanted,) = onnxruntime_outputs(model, {"x": X})
    compiled = compile_model(model)
    strings = np.array(json.loads(compiled.metadata.custom["labels.y"]))
    assert len(set(wanted.ravel())) == 3
    assert strings[compiled.run({"x": X})[0]].tolist() == wanted.tolist()


def test_computing_with_labels_is_refused_with_the_remedy():
    path = save(classifier(STRINGS, "y = Cast<to=1>(best)", "y"))
    refusal = atc(f"--model={path}", "--output=model", status=255)
    assert "computes with 'best', which holds strings" in refusal
    assert "--out_nodes" in refusal
    assert "labels.best" in atc(f"--model={path}", "--output=model", "--out_nodes=best")


def test_an_input_of_strings_is_refused_with_the_remedy():
    model = onnx_model(
        '(string[N] x) => (y) { y = ai.onnx.ml.OneHotEncoder<cats_strings=["a"]>(x) }'
    )
    onnx.save(model, "model.onnx")
    assert "number them" in atc("--model=model.onnx", "--output=model", status=255)
