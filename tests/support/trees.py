"""Random decision trees, as the attributes of the ops of ai.onnx.ml."""

from collections import defaultdict

import numpy as np
from onnx import numpy_helper

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
GRID = [step / 4 for step in range(-6, 7)]  # Of thresholds, so that features can equal them.


def weight(rng, least=-16):
    """Sums of these are exact, in whatever order."""
    return rng.randint(least, 16) / 32


def trees_by_ids(rng, prefix, features, targets_of, count=5, depth=4, least=-16):
    """For opsets 1 to 3. `targets_of` gives those that a tree's leaves vote for."""
    lists = defaultdict(list)

    def append(stem, **entries):
        for key, entry in entries.items():
            lists[f"{stem}_{key}"].append(entry)

    for tree in range(count):
        levels, targets = [0], targets_of(tree)
        for node, level in enumerate(levels):  # It grows meanwhile.
            is_leaf = level == depth or rng.random() < 0.15
            append(
                "nodes",
                treeids=tree,
                nodeids=node,
                modes="LEAF" if is_leaf else rng.choice(MODES + MODES[:4]),
                featureids=rng.randrange(features),
                values=rng.choice(GRID),
                truenodeids=0 if is_leaf else len(levels),
                falsenodeids=0 if is_leaf else len(levels) + 1,
                missing_value_tracks_true=rng.randrange(2),
            )
            levels += [] if is_leaf else [level + 1] * 2
            for target in targets if is_leaf else []:
                append(prefix, treeids=tree, nodeids=node, ids=target, weights=weight(rng, least))
    return dict(lists)


def trees_by_places(rng, features, targets, count=5, depth=4, dtype=np.float32):
    """For opset 5. The trees take the targets in turn."""
    lists = defaultdict(list)

    def grow(level, target):
        if level == depth or (level > 0 and rng.random() < 0.15):
            lists["leaf_targetids"].append(target)
            lists["leaf_weights"].append(weight(rng))
            return len(lists["leaf_weights"]) - 1, 1
        place, mode = len(lists["nodes_modes"]), rng.randrange(len(MODES) + 1)
        lists["nodes_modes"].append(mode)
        lists["nodes_splits"].append(rng.choice(GRID))
        lists["nodes_featureids"].append(rng.randrange(features))
        lists["nodes_missing_value_tracks_true"].append(rng.randrange(2))
        if mode == len(MODES):
            lists["membership_values"] += [*rng.sample(range(-3, 4), rng.randint(1, 6)), np.nan]
        links = [(f"nodes_{side}nodeids", f"nodes_{side}leafs") for side in ("true", "false")]
        for key in (*links[0], *links[1]):
            lists[key].append(0)
        for places, flags in links:
            lists[places][place], lists[flags][place] = grow(level + 1, target)
        return place, 0

    roots = [grow(0, tree % targets)[0] for tree in range(count)]
    types = {"nodes_modes": np.uint8}
    types |= dict.fromkeys(["nodes_splits", "leaf_weights", "membership_values"], dtype)
    return {"tree_roots": roots, "n_targets": targets} | {
        key: numpy_helper.from_array(np.array(entries, types[key])) if key in types else entries
        for key, entries in lists.items()
    }
