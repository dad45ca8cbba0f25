"""The tree ensembles of ai.onnx.ml."""

from random import Random

import numpy as np
import pytest
from ge.rt2 import Model
from onnx import numpy_helper
from ops.against_onnxruntime import Open, node_model
from support.devices import kernels_in_trace, traced_kernels
from support.models import assert_outputs, compile_model, onnxruntime_outputs, save
from support.programs import atc
from support.trees import GRID, MODES, trees_by_ids, trees_by_places
from support.vector_targets import on_each_target

REGRESSOR, CLASSIFIER = "TreeEnsembleRegressor", "TreeEnsembleClassifier"
ODD = [np.nan, np.inf, -np.inf, -0.0, 1e-45, -1e-45, *np.nextafter(np.float32([1, 1]), [0, 2])]


def features(rows=200, dtype=np.float32):
    choices = GRID + ODD if np.dtype(dtype).kind == "f" else range(-2, 3)
    return np.random.default_rng(rows).choice(choices, (rows, 5)).astype(dtype)


def ensemble(op, x, **attrs):
    options = {"outputs": 1 + (op == CLASSIFIER), "ml_opset": 5 if op == "TreeEnsemble" else 3}
    return node_model(f"ai.onnx.ml:{op}", [Open(x, 0)], **options, **attrs)


def check(op, x, **attrs):
    model, feeds = ensemble(op, x, **attrs)
    assert_outputs(compile_model(model).run(feeds), onnxruntime_outputs(model, feeds))


def run(op, x, **attrs):
    model, feeds = ensemble(op, np.asarray(x, getattr(x, "dtype", np.float32)), **attrs)
    return compile_model(model).run(feeds)


def stump(prefix="target", ids=(0, 0), weights=(1.0, 2.0), mode="BRANCH_LEQ", **changes):
    """Its leaves take the ids and the weights in turn."""
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": [mode, "LEAF", "LEAF"],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [0] * len(ids),
        f"{prefix}_nodeids": [1, 2] * (len(ids) // 2),
        f"{prefix}_ids": ids,
        f"{prefix}_weights": weights,
        **({"n_targets": max(ids) + 1} if prefix == "target" else {}),
        **changes,
    }


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_regressor(aggregate, dtype):
    trees = trees_by_ids(Random(1), "target", 5, lambda tree: range(tree % 3, 3), count=9)
    options = {"n_targets": 3, "aggregate_function": aggregate, "base_values": [1.0, 2.0, 3.0]}
    check(REGRESSOR, features(dtype=dtype), **trees, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("aggregate", "transform"), [(0, 0), (1, 0), (2, 0), (3, 3)])
def test_opset_5(dtype, aggregate, transform):
    trees = trees_by_places(Random(aggregate), 5, 3, count=9, dtype=dtype)
    options = {"aggregate_function": aggregate, "post_transform": transform}
    check("TreeEnsemble", features(dtype=np.int32).astype(dtype), **trees, **options)


def test_opset_5_numbers_its_transforms_as_the_text_does():
    trees = trees_by_places(Random(0), 5, 3)
    plain, softmax, logistic = (
        run("TreeEnsemble", features(), **trees, post_transform=number)[0] for number in range(3)
    )
    powers = np.exp(plain)
    assert_outputs([softmax, logistic], [powers / powers.sum(1)[:, None], powers / (1 + powers)])


def test_a_set_holds_exactly_its_members():
    members = [-2.5, 0, 1, 1, 7, 1e9]
    x = np.float32([*members, -0.0, 0.5, 1.5, np.inf, np.nan])[:, None]
    for takes_missing in 0, 1:
        (y,) = run(
            "TreeEnsemble",
            x,
            n_targets=1,
            **dict.fromkeys(["tree_roots", "nodes_featureids", "nodes_falsenodeids"], (0,)),
            **dict.fromkeys(["nodes_truenodeids", "nodes_trueleafs", "nodes_falseleafs"], (1,)),
            nodes_modes=numpy_helper.from_array(np.uint8([6])),
            nodes_splits=numpy_helper.from_array(np.float32([0])),
            nodes_missing_value_tracks_true=[takes_missing],
            membership_values=numpy_helper.from_array(np.float32([*members, np.nan])),
            leaf_targetids=[0, 0],
            leaf_weights=numpy_helper.from_array(np.float32([0, 1])),
        )
        assert y.ravel().tolist() == [1] * 7 + [0, 0, 0, takes_missing]


@pytest.mark.parametrize("mode", MODES)
def test_thresholds_at_the_ends_of_the_range(mode):
    trees = trees_by_ids(Random(2), "target", 5, lambda tree: [0], count=40, depth=1)
    trees["nodes_modes"] = [old if old == "LEAF" else mode for old in trees["nodes_modes"]]
    trees["nodes_values"] = np.resize(ODD, len(trees["nodes_values"])).tolist()
    check(REGRESSOR, features(), n_targets=1, **trees)


def test_doubles_keep_their_digits():
    threshold = numpy_helper.from_array(np.array([1 + 1e-12, 0, 0]))
    trees = stump(nodes_values=None, nodes_values_as_tensor=threshold, mode="BRANCH_LT")
    assert run(REGRESSOR, np.array([[1], [1 + 2e-12]]), **trees)[0].tolist() == [[1], [2]]
    assert run(REGRESSOR, [[1]], **trees)[0].tolist() == [[1]]


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_classifier(transform, dtype):
    trees = trees_by_ids(Random(3), "class", 5, lambda tree: [tree % 3], count=12)
    options = {"classlabels_int64s": [7, -1, 4], "post_transform": transform}
    check(CLASSIFIER, features(dtype=dtype), **trees, **options)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("weights", [[0.2, 0.7], [-0.2, 0.3]], ids=["probability", "margin"])
@pytest.mark.parametrize(
    ("voted", "base"), [(0, None), (0, [0.25]), (0, [0.25, 0.1]), (1, None), (1, [0.25])]
)
def test_one_score_for_two_classes(transform, weights, voted, base):
    options = {"classlabels_int64s": [5, 7], "post_transform": transform, "base_values": base}
    check(CLASSIFIER, np.float32([[0], [1]]), **stump("class", [voted] * 2, weights), **options)


def test_where_onnx_runtime_departs_from_the_text():
    both = stump("class", [0, 0, 1, 1], [0.75, 0.25, 0.25, 0.75], classlabels_int64s=[5, 7])
    assert run(CLASSIFIER, [[0], [1]], **both)[0].tolist() == [5, 7]
    _, scores = run(CLASSIFIER, [[0]], **both, base_values=[-1.0, 1.0])
    assert scores.tolist() == [[-0.25, 1.25]]
    (y,) = run(REGRESSOR, [[0]], **stump(weights=[0.0, 1.0]), post_transform="LOGISTIC")
    assert y.tolist() == [[0.5]]
    (y,) = run(
        REGRESSOR, [[0]], **stump(ids=[0, 1]), aggregate_function="MIN", base_values=[1.0, 2.0]
    )
    assert y.tolist() == [[2, 2]]


@pytest.mark.parametrize(("depth", "kernel"), [(3, "ForestSweep"), (13, "Forest")])
def test_the_same_bits_for_any_batch_and_threads(depth, kernel):
    trees = trees_by_ids(Random(4), "target", 5, lambda tree: [0, 1], count=3, depth=depth)
    trees["target_weights"] = [weight / 3 for weight in trees["target_weights"]]
    model, feeds = ensemble(REGRESSOR, features(2500), n_targets=2, **trees)
    compiled = compile_model(model)
    (y,) = compiled.run(feeds)
    assert_outputs([y], onnxruntime_outputs(model, feeds))
    for threads, rows in (1, 2500), (2, 700), (1, 3), (2, 1), (1, 0):
        (part,) = Model("model.om", threads).run({"x0": feeds["x0"][:rows]})
        np.testing.assert_array_equal(part, y[:rows])
    assert traced_kernels(feeds, "--device=cpu") == [kernel]


@pytest.mark.parametrize(("depth", "kernel"), [(2, "ForestSweep"), (11, "Forest")])
@pytest.mark.parametrize("rows", [577, 2500])
def test_each_vector_target_on_several_threads(depth, kernel, rows):
    trees = trees_by_ids(Random(6), "target", 5, lambda tree: [tree % 2], count=40, depth=depth)
    model, feeds = ensemble(REGRESSOR, features(rows), n_targets=2, **trees)
    expected = onnxruntime_outputs(model, feeds)
    for outputs in on_each_target(model, feeds):
        assert_outputs(outputs, expected, rtol=0, atol=0)
        assert kernels_in_trace() == [kernel]


def test_more_trees_than_walk_together():
    trees = trees_by_ids(Random(5), "target", 5, lambda tree: [0], count=1100, depth=1)
    check(REGRESSOR, features(1), n_targets=1, **trees)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_threads_share_a_large_forest_for_one_row(dtype):
    trees = trees_by_ids(Random(7), "target", 5, lambda tree: [tree % 2], count=2101, depth=7)
    assert len(trees["nodes_nodeids"]) > 2 * 65536
    trees["target_weights"] = [weight / 3 for weight in trees["target_weights"]]
    model, feeds = ensemble(REGRESSOR, features(6, dtype), n_targets=2, **trees)
    (y,) = compile_model(model).run(feeds)
    shared = Model("model.om", 2)
    for index, row in enumerate(feeds["x0"]):
        np.testing.assert_array_equal(shared.run({"x0": row[None]})[0], y[None, index])


def test_a_long_chain_of_branches_that_share_a_leaf():
    count = 20_000
    chain = {
        "nodes_treeids": [0] * (count + 2),
        "nodes_nodeids": range(count + 2),
        "nodes_featureids": [0] * (count + 2),
        "nodes_modes": ["BRANCH_EQ"] * count + ["LEAF"] * 2,
        "nodes_values": np.arange(count + 2.0).tolist(),
        "nodes_truenodeids": [count + 1] * (count + 2),
        "nodes_falsenodeids": range(1, count + 3),
        "target_nodeids": [count, count + 1],
    }
    assert run(REGRESSOR, [[count - 1], [0.5]], **stump(**chain))[0].tolist() == [[2], [1]]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "leads back to itself"),
        ({"nodes_truenodeids": [9, 0, 0]}, "its tree 0 has no node 9"),
        ({"nodes_nodeids": [0, 1, 1]}, "its tree 0 has two nodes 1"),
        ({"nodes_featureids": [-1, 0, 0]}, "'nodes_featureids' has -1"),
        ({"nodes_featureids": [3, 0, 0]}, "its trees read 4 features, but a row has 1"),
        ({"nodes_values": [0.5]}, "'nodes_values' has 1 entries, and needs 3"),
        ({"target_ids": [0, 1]}, "'target_ids' has 1"),
        ({"mode": "BRANCH"}, "'BRANCH' is no mode"),
        ({"base_values": [1.0, 2.0]}, "2 base values for 1 scores"),
    ],
)
def test_faulty_trees_are_refused(changes, words):
    model, _ = ensemble(REGRESSOR, np.float32([[0]]), **stump(**changes))
    assert words in atc(f"--model={save(model)}", "--output=model", status=255)


def test_export_is_refused_with_the_remedy():
    model, _ = ensemble(REGRESSOR, np.float32([[0]]), **stump())
    flags = [f"--model={save(model)}", "--output=model", "--export_onnx=exported.onnx"]
    assert "the original file" in atc(*flags, status=255)
