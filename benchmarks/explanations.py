"""How fast are exact SHAP values, beside shap, LightGBM and XGBoost on the same trees?

    python benchmarks/explanations.py [CASE ...] [--threads N]

Each model is fitted here and handed to the peers split by split, so all explain the same trees. A
peer's time leaves out loading them, and the last column is the largest difference from its values.
The peers' boosters hold one output a tree, so only shap takes a forest of many classes, and only
shap takes a background.
"""

import argparse
import json
import time

import lightgbm
import numpy as np
import shap
import xgboost

import committee
from committee.analysis import feature_contributions
from committee.engine.tree.splits import FLAG_BITS

N_COLUMNS = 20
BOOSTER, FOREST = committee.GradientBoostingRegressor, committee.RandomForestRegressor
# By name: the model, its classes, and the rows to explain without and with a background.
CASES = {
    "stumps": (BOOSTER(n_estimators=500, max_leaf_nodes=2), 0, 4096, 256),
    "boosting-31": (BOOSTER(n_estimators=100), 0, 1024, 128),
    "boosting-255": (BOOSTER(n_estimators=100, max_leaf_nodes=255, min_samples_leaf=5), 0, 128, 32),
    "forest": (FOREST(20), 0, 32, 32),
    "forest-10-classes": (committee.RandomForestClassifier(10), 10, 32, 32),
}


def table(n_rows, n_classes):
    """Whole numbers, so that the peers' float32 thresholds cut where ours do."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    y = X @ 0.85 ** np.arange(N_COLUMNS) + X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2])
    y += rng.normal(scale=0.5, size=n_rows)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return 2 * (100 * X).round(), y


def as_nodes(tree, weight):
    """shap's form of a tree. Split s has the nodes 2 s + 1 and 2 s + 2 below it."""
    n_nodes = 2 * len(tree.splits) + 1
    left, feature = np.full((2, n_nodes), -1)
    threshold, cover = np.zeros(n_nodes), np.full(n_nodes, 1e9)
    values, node_of = np.zeros((n_nodes, tree.values.shape[1])), {0: 0}
    for index, (cut, *children, test, share) in enumerate(tree.splits.tolist()):
        node = node_of[index]
        left[node], feature[node], threshold[node] = 2 * index + 1, test >> FLAG_BITS, cut
        for side, child in enumerate(children):
            cover[left[node] + side] = cover[node] * (1 - share if side else share)
            if child > 0:
                node_of[index + child] = left[node] + side
            else:
                values[left[node] + side] = weight * tree.values[~child]
    return {
        "children_left": left,
        "children_right": np.where(left < 0, -1, left + 1),
        "children_default": left,
        "features": feature,
        "thresholds": np.floor(threshold) + 0.5,  # no value lies on it, so < and <= agree
        "values": values,
        "node_sample_weight": cover,
    }


def as_lightgbm(trees):
    names = " ".join(f"x{column}" for column in range(N_COLUMNS))
    lines = ["tree", "version=v4", "num_class=1", "num_tree_per_iteration=1", "label_index=0"]
    lines += [f"max_feature_idx={N_COLUMNS - 1}", "objective=regression", f"feature_names={names}"]
    lines += ["feature_infos=" + " ".join(["[-1:1]"] * N_COLUMNS), ""]
    for index, tree in enumerate(trees):
        is_leaf, counts = tree["features"] < 0, tree["node_sample_weight"].round().astype(int)
        number = np.where(is_leaf, -is_leaf.cumsum(), (~is_leaf).cumsum() - 1)
        fields = {
            "num_leaves": [is_leaf.sum()],
            "num_cat": [0],
            "split_feature": tree["features"][~is_leaf],
            "threshold": tree["thresholds"][~is_leaf],
            "decision_type": np.zeros_like(number[~is_leaf]),
            "left_child": number[tree["children_left"][~is_leaf]],
            "right_child": number[tree["children_right"][~is_leaf]],
            "leaf_value": tree["values"][is_leaf, 0],
            "leaf_count": counts[is_leaf],
            "internal_count": counts[~is_leaf],
        }
        lines += [f"Tree={index}", *(f"{k}={' '.join(map(str, v))}" for k, v in fields.items()), ""]
    return lightgbm.Booster(model_str="\n".join([*lines, "end of trees", ""]))


def as_xgboost(trees, n_threads):
    blank = xgboost.DMatrix(np.zeros((2, N_COLUMNS)), [0, 0])
    model = json.loads(xgboost.train({}, blank, len(trees)).save_raw("json"))
    slots = model["learner"]["gradient_booster"]["model"]["trees"]
    for slot, tree in zip(slots, trees, strict=True):
        left, is_leaf = tree["children_left"], tree["features"] < 0
        parents = np.full(len(left), 2**31 - 1)
        parents[left[~is_leaf]] = parents[left[~is_leaf] + 1] = np.flatnonzero(~is_leaf)
        fields = {
            "left_children": left,
            "right_children": tree["children_right"],
            "parents": parents,
            "split_indices": tree["features"].clip(0),
            "split_conditions": np.where(is_leaf, tree["values"][:, 0], tree["thresholds"]),
            "sum_hessian": tree["node_sample_weight"],
            **dict.fromkeys(["base_weights", "loss_changes"], 0.0 * left),
            **dict.fromkeys(["default_left", "split_type"], 0 * left),
        }
        slot.update({name: column.tolist() for name, column in fields.items()})
        slot["tree_param"]["num_nodes"] = str(len(left))
    return xgboost.Booster({"nthread": n_threads}, model_file=bytearray(json.dumps(model), "utf8"))


def peers(trees, background, n_threads):
    kind = "tree_path_dependent" if background is None else "interventional"
    explainer = shap.TreeExplainer({"trees": trees}, background, feature_perturbation=kind)
    found = {"shap": lambda X: explainer.shap_values(X, check_additivity=False)}
    if background is None and trees[0]["values"].shape[1] == 1:
        light, extreme = as_lightgbm(trees), as_xgboost(trees, n_threads)
        found["LightGBM"] = lambda X: light.predict(X, pred_contrib=True, num_threads=n_threads)
        found["XGBoost"] = lambda X: extreme.predict(xgboost.DMatrix(X), pred_contribs=True)
    return found


def timed(explain, X):
    """The values, and the least milliseconds of the runs that begin within a fifth of a second."""
    explain(X[:1])
    times = []
    while sum(times) < 0.2:
        start = time.perf_counter()
        values = explain(X)
        times.append(time.perf_counter() - start)
    return values[:, :N_COLUMNS], 1000 * min(times)


def race(name, n_threads):
    model, n_classes, n_rows, n_rows_with_background = CASES[name]
    X, y = table(12_000, n_classes)
    model.set_params(n_jobs=n_threads, random_state=0).fit(X[:7000], y[:7000])
    trees = [as_nodes(model.members_.trees[i], w) for i, w in enumerate(model.rule_.weights)]
    for background, count in [(None, n_rows), (X[:100], n_rows_with_background)]:
        others = peers(trees, background, n_threads)
        for rows in (X[-count:], X[-1:]):
            ours, our_time = timed(
                lambda X, b=background: feature_contributions(model, X, b).values, rows
            )
            theirs = {peer: timed(explain, rows) for peer, explain in others.items()}
            times = [
                f"{theirs[p][1]:.2f}" if p in theirs else ""
                for p in ("shap", "LightGBM", "XGBoost")
            ]
            ratio = min(taken for _, taken in theirs.values()) / our_time
            gap = max(np.abs(values - ours).max() for values, _ in theirs.values())
            cells = [
                name,
                "" if background is None else len(background),
                len(rows),
                f"{our_time:.2f}",
            ]
            print("|", " | ".join(map(str, [*cells, *times, f"{ratio:.1f}", f"{gap:.0e}"])), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print(
        "| Model | Background | Rows | Ours, ms | shap | LightGBM | XGBoost | Ratio | Difference |"
    )
    for case in arguments.cases:
        race(case, arguments.threads)
