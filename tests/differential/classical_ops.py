"""The ops of ai.onnx.ml, on a value whose leading axes become rows."""

import numpy as np
from differential.draft import Value, fixed, product, require
from differential.plain_ops import regroup
from onnx import TensorProto
from support.trees import GRID, trees_by_ids, trees_by_places, weight

ML = {"domain": "ai.onnx.ml"}


def rows(g, x):
    require(x.rank > 0 and x.filled and x.width(-1) <= 64)
    if x.rank != 2:
        x = regroup(g, x, 0, x.rank - 1, g.ints(-1), [product(x.dims[:-1])])
    require(max(x.dims[0]) <= 400)
    return x


def floats(g, count, low=-1.0, high=1.0):
    return g.numbers.uniform(low, high, count).tolist()


def on_grid(g, x, parts=4):
    """The name of values that equal thresholds and keys, of which some may be missing."""
    scaled = g.node("Mul", x, g.scalar(parts))
    g.note(shaken=[] if x.exact else [0])
    name = g.node("Div", g.node("Round", scaled), g.scalar(parts))
    if g.chance(0.5):
        return name
    return g.node("Where", g.node("Equal", name, g.scalar(2 / parts)), g.scalar(np.nan), name)


def transform(g, columns):
    """ONNX Runtime leaves one score as it is, whatever the model says."""
    return g.pick("NONE", "NONE", "LOGISTIC", "SOFTMAX") if columns > 1 else "NONE"


def scores_of(g, name, x, columns, blur=2e-6):
    g.note(blurred=blur)
    return g.keep(name, x.resized(1, fixed(columns)))


def classify(g, op, operand, x, columns, shaken=(), blur=2e-6, **attributes):
    label, scores = g.node(op, operand, outputs=2, **attributes, **ML)
    g.note(shaken=list(shaken))
    scores = scores_of(g, scores, x, columns, blur)
    return g.pick(scores, g.op("Cast", label, to=TensorProto.FLOAT, dims=x.dims[:1]))


def labels(g, count):
    return g.rng.sample(range(-2, 6), count)


def tree_regressor(g, x):
    x, targets = rows(g, x), g.pick(1, 1, 2, 3)
    sizes = {"count": g.pick(3, 5, 12), "depth": g.pick(1, 3, 5)}
    aggregate, post = g.rng.randrange(4), transform(g, targets)
    if g.opsets["ai.onnx.ml"] == 5:
        op, attributes = "TreeEnsemble", trees_by_places(g.rng, x.width(1), targets, **sizes)
        post = 0  # ONNX Runtime mistakes the numbers of SOFTMAX and LOGISTIC for each other.
    else:
        op, aggregate = "TreeEnsembleRegressor", ["AVERAGE", "SUM", "MIN", "MAX"][aggregate]
        voted = g.pick(lambda tree: [tree % targets], lambda tree: range(targets))
        attributes = trees_by_ids(g.rng, "target", x.width(1), voted, **sizes)
        attributes |= {"n_targets": targets, "base_values": floats(g, targets)}
    attributes |= {"aggregate_function": aggregate, "post_transform": post}
    # ONNX Runtime drops a feature's fraction before it looks in a set.
    operand = on_grid(g, x, 1 if op == "TreeEnsemble" else 4)
    return scores_of(g, g.node(op, operand, **attributes, **ML), x, targets)


def tree_classifier(g, x):
    require(g.opsets["ai.onnx.ml"] < 5)
    x, classes = rows(g, x), g.pick(2, 2, 3, 4)
    voted = g.pick(lambda tree: [tree % classes], lambda tree: range(classes))
    voted = voted if classes > 2 else lambda tree: [0]
    attributes = trees_by_ids(g.rng, "class", x.width(1), voted, least=g.pick(0, -16))
    if g.chance(0.5):
        attributes["base_values"] = [weight(g.rng) for _ in range(classes if classes > 2 else 1)]
    attributes |= {"classlabels_int64s": labels(g, classes), "post_transform": transform(g, 2)}
    return classify(g, "TreeEnsembleClassifier", on_grid(g, x), x, classes, **attributes)


def linear_model(g, x):
    x, count = rows(g, x), g.pick(1, 2, 5)
    bound = x.width(1) ** -0.5
    terms = {"coefficients": floats(g, count * x.width(1), -bound, bound)}
    terms["intercepts"] = floats(g, count)
    if g.chance(0.5):
        classes = max(count, 2)
        terms |= {"classlabels_ints": labels(g, classes), "post_transform": transform(g, 2)}
        return classify(g, "LinearClassifier", x, x, classes, [0], **terms)
    y = g.node(
        "LinearRegressor", x, targets=count, post_transform=transform(g, count), **terms, **ML
    )
    g.note(shaken=[0])
    return scores_of(g, y, x, count)


def support_vectors(g, x):
    x = g.op("Tanh", rows(g, x))
    counts = [g.pick(1, 2, 5) for _ in range(g.pick(2, 2, 3, 4))]
    vectors, classes = sum(counts), len(counts)
    terms = {
        "kernel_type": g.pick("LINEAR", "POLY", "RBF", "SIGMOID"),
        "kernel_params": [1 / x.width(1), g.pick(0.0, 0.5), g.pick(2.0, 3.0)],
        "support_vectors": floats(g, vectors * x.width(1)),
    }
    if g.chance(0.3):
        terms |= {"n_supports": vectors, "coefficients": floats(g, vectors), "rho": floats(g, 1)}
        y = g.node("SVMRegressor", x, **terms, **ML)
        g.note(shaken=[0])
        return scores_of(g, y, x, 1, 1e-5)
    pairs = classes * (classes - 1) // 2
    terms |= {"vectors_per_class": counts, "classlabels_ints": labels(g, classes)}
    terms |= {"coefficients": floats(g, vectors * (classes - 1)), "rho": floats(g, pairs)}
    if g.chance(0.5):
        terms |= {"prob_a": floats(g, pairs, -3, -1), "prob_b": floats(g, pairs)}
    columns = classes if "prob_a" in terms else max(pairs, 2)
    return classify(g, "SVMClassifier", x, x, columns, [0], 1e-5, **terms)


def rescale(g, x):
    x = rows(g, x)
    if g.chance(0.5):
        # A row's greatest element may be near 0, so it is raised.
        x = g.op("Add", g.op("Tanh", x), g.scalar(1.5))
        return g.op("Normalizer", x, norm=g.pick("MAX", "L1", "L2"), **ML)
    count = g.pick(1, x.width(1))
    y = g.node("Scaler", x, offset=floats(g, count), scale=floats(g, count), **ML)
    g.note(shaken=[] if x.exact else [0])
    return g.keep(y, x.dims, x.exact)  # Trees compare what it gives.


def encode(g, x):
    x = rows(g, x)
    fill = {
        "imputed_value_floats": floats(g, g.pick(1, x.width(1))),
        "replaced_value_float": np.nan,
    }
    y = g.keep(g.node("Imputer", on_grid(g, x), **fill, **ML), x.dims, x.exact)
    kind = g.pick("Binarizer", "LabelEncoder", "OneHotEncoder")
    if kind == "Binarizer":
        return g.op(kind, y, threshold=g.pick(*GRID), exact=True, **ML)
    if kind == "OneHotEncoder":
        dims = [*x.dims, fixed(3)]
        return g.op(kind, y, cats_int64s=g.rng.sample(range(-2, 3), 3), dims=dims, exact=True, **ML)
    keys = g.rng.sample(GRID, g.rng.randint(1, len(GRID)))
    table = {"keys_floats": keys, "values_floats": floats(g, len(keys)), "default_float": 1.5}
    return g.op(kind, y, **table, exact=True, **ML)


def choose_features(g, x):
    x = rows(g, x)
    indices = [g.rng.randrange(x.width(1)) for _ in range(g.pick(1, 3))]
    dims = x.resized(1, fixed(len(indices)))
    some = g.op("ArrayFeatureExtractor", x, g.ints(*indices), dims=dims, exact=True, **ML)
    widths = [g.pick(1, 3, 4), x.width(1)]
    dims = x.resized(1, fixed(sum(widths)))
    return g.op("FeatureVectorizer", some, x, inputdimensions=widths, dims=dims, exact=True, **ML)


def distances(g, x):
    x, count = rows(g, x), g.pick(1, 4, 9)
    centres = g.weight(count, x.width(1))
    y = g.node("CDist", x, centres, metric="sqeuclidean", domain="com.microsoft")
    g.note(shaken=[0, 1], blurred=1e-5)  # ONNX Runtime's terms cancel.
    return g.op("Tanh", g.op("Div", Value(y, x.resized(1, fixed(count))), g.scalar(x.width(1))))


CLASSICAL = [tree_regressor, tree_classifier, linear_model, support_vectors]
CLASSICAL += [rescale, encode, choose_features, distances]
