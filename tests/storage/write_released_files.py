"""Write the reference files of format 1, with their rows and the release's answers.

It was run at commit 00f8b34, the release 0.1.0, from the folder `tests`:

    python -m storage.write_released_files

Its outputs are never edited or written again: they stand for the files that users hold. It is kept
to show how each was made, and it refuses to run while they exist. The 21 models directly in
`format_1` are older, and only their rows and further answers were written here.
"""

import json
import tempfile
from dataclasses import asdict

import numpy as np
import pandas as pd
from sklearn import linear_model, model_selection
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import LinearSVC, LinearSVR
from support.released_files import FOLDER, STEPS, Reference, ask, command_output, is_conformal, run

import committee
from committee import analysis

BAG, FOLD = "out of bag", "out of fold"
TARGETS = {"Classifier": "grade", "Regressor": "crop"}


def made_up_rows(n_rows, rng):
    size, depth, slope = rng.uniform(0, 7, n_rows), *rng.normal(size=(2, n_rows))
    soil = rng.choice(np.array(["clay", "sand", "löss", "peat", None]), n_rows)
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(9000, size=n_rows), "h")
    wet = rng.random(n_rows) < 0.4
    crop = 4 + size / 2 + 2 * np.sin(depth + slope) + 2 * (soil == "sand") + wet
    crop += (day.day_of_week > 4) + rng.normal(0, 0.5, n_rows)
    columns = {
        "plot_id": [f"P{number}" for number in rng.permutation(n_rows)],
        "size": np.where(rng.random(n_rows) < 0.1, np.nan, size),
        "soil": soil,
        "wet": wet,
        "depth": depth,
        "slope": slope,
        "year": rng.integers(2000, 2013, n_rows),
        "day": day,
        "start": [
            f"{minute // 60:02}:{minute % 60:02}" for minute in rng.integers(0, 1440, n_rows)
        ],
        "share": [f"{number}%" for number in rng.integers(100, size=n_rows)],
        "farm": rng.integers(30, size=n_rows),
        "weight": rng.choice([0.5, 1, 1, 2.5], n_rows),
        "crop": crop,
        "straw": depth - crop / 3,
        "grade": np.array(["low", "mid", "high"])[np.digitize(crop, [6, 8])],
        "sold": np.where(crop > 7, "yes", "no"),
        "code": np.array(["01", "02", "03"])[np.digitize(crop, [6, 8])],
    }
    frame = pd.DataFrame(columns)
    return frame.round(dict.fromkeys(frame.select_dtypes(float), 3))


def first_rows(rows):
    """The first 21 models were fitted on the rows 0 to 89 of this table."""
    size = np.where(rows % 11, rows * 37 % 50 / 7, np.nan)
    soil = np.array(["clay", "sand", "löss", None, "peat"])[rows % 5]
    crop = np.nan_to_num(size, nan=9) + 3 * (rows % 5 == 1) + rows % 4 / 3
    grade = np.array(["low", "mid", "high"])[np.digitize(crop, [3, 6])]
    year = 2000 + rows % 13
    return pd.DataFrame({"size": size, "soil": soil, "year": year, "crop": crop, "grade": grade})


def write_rows():
    rows = made_up_rows(244, np.random.default_rng(0))
    rows.loc[[221, 233], "soil"] = "chalk"  # No model has seen this category.
    tables = {"train": rows[:160], "new": rows[160:], "few": rows[232:]}
    tables["first_train"] = first_rows(np.arange(90))
    tables["first_new"] = first_rows(np.arange(90, 174))
    for name, table in tables.items():
        table.to_csv(FOLDER / "rows" / f"{name}.csv", index=False, lineterminator="\n")


def first_models():
    for path in sorted(FOLDER.glob("*.committee")):
        target = "grade" if "Classifier" in path.stem else "crop"
        is_committee = path.stem.startswith("Committee")
        held_out = FOLD if is_committee or path.stem.startswith("Stacking") else None
        how = {"held_out": held_out, "is_float32": is_committee}
        yield Reference(path.stem, path.name, target, "first", **how)


def new_reference(name, target, **how):
    return Reference(name, f"models/{name}.committee", target, **how)


def fit(reference, model, **arguments):
    X, y = reference.X(model, "train"), reference.y("train")
    return model.fit(X, y, **reference.row_arguments(), **arguments)


def saved(reference, model):
    committee.save(model, reference.path)
    return reference


def fitted(name, model, target, **how):
    reference = new_reference(name, target, **how)
    return saved(reference, fit(reference, model))


def command_line_models():
    def of(name, target, method, options="", **how):
        reference = new_reference(f"cli_{name}", target, form="file", **how)
        others = {"crop", "straw", "grade", "sold", "code", "farm", "weight"}
        unused = sorted(others - {target, *options.split()})
        ignored = [word for column in unused for word in ("--ignore", column)]
        arguments = ["--target", target, "--method", method, "--folds", 2, *options.split()]
        run("fit", FOLDER / "rows" / "train.csv", *arguments, *ignored, "--output", reference.path)
        return reference

    def few(*methods):
        return " ".join(f"--set {method}__n_estimators=6" for method in methods) + " "

    trees, by_farm = few("forest", "boosting"), "--group farm --weight weight"
    yield of("auto_classes", "grade", "auto", is_float32=True)
    yield of("auto_values_time", "crop", "auto", "--time day", is_float32=True)
    yield of("auto_calibrated", "sold", "auto", f"--calibrate {by_farm}", is_float32=True)
    yield of("stacking_classes", "grade", "stacking", trees)
    yield of("stacking_values", "crop", "stacking", trees + by_farm)
    yield of("stacking_calibrated", "sold", "stacking", trees + "--calibrate")
    yield of("voting_classes", "sold", "voting", trees + "--member forest --member boosting")
    yield of("voting_hard", "grade", "voting", trees + "--set voting__voting=hard")
    members = "--member linear --member constant --member tree --member stump"
    yield of("voting_values", "straw", "voting", members)
    yield of("boosting_time", "crop", "boosting", few("boosting") + "--time day")
    yield of("boosting_calibrated", "grade", "boosting", few("boosting") + "--calibrate")
    yield of("forest_groups", "grade", "forest", few("forest") + by_farm)
    yield of("forest_values", "crop", "forest", few("forest") + "--missing ? --not-missing NA")
    spelled = few("extra-trees") + "--task classification"
    yield of("extra_trees_spelled_labels", "code", "extra-trees", spelled)
    yield of("bagging_linear", "sold", "bagging", few("bagging") + "--member linear")
    yield of("adaboost", "crop", "adaboost", few("adaboost"))
    yield of("logitboost", "grade", "logitboost", few("logitboost"))


def committees(task):
    """A recipe of one member leaves selection nothing to drop."""
    kind, target = getattr(committee, f"Committee{task}"), TARGETS[task]
    how = {"held_out": FOLD, "is_float32": True}

    def of(name, members, cv=2, form="mixed", metric=None, **arguments):
        model = kind(cv=cv, recipe={"stages": dict.fromkeys(members, 1)})
        model.set_params(metric=metric or model.metric)
        reference = new_reference(f"committee_{name}_{task.lower()}", target, form=form, **how)
        fit(reference, model, **arguments)
        assert len(members) > 1 or list(model.member_names_) == members
        return saved(reference, model)

    yield of("network", ["network" if task == "Regressor" else "network on few ramps"])
    yield of("oblique", ["oblique boosting"])
    yield of("kernel", ["rotating kernel" if task == "Regressor" else "kernel on ramps"])
    yield of("neighbours", ["neighbours"])
    yield of("additive", ["additive"])
    times = new_reference("", target).rows("train")["year"].to_numpy()
    members = ["linear", "gaussian kernel", "kernel", "shallow boosting", "oblique boosting"]
    metric = "mae" if task == "Regressor" else "balanced_accuracy"
    yield of("refit", members, metric=metric, times=times)
    if task == "Regressor":
        yield of("wide_linear", ["linear"], cv=0.4, form="wide")


def ensembles(task):
    target, classifies = TARGETS[task], task == "Classifier"
    weighted = {"weight": "weight", "groups": "farm"}

    def new(family, *members, **parameters):
        return getattr(committee, family + task)(*members, random_state=0, **parameters)

    def of(name, model, target=target, **how):
        return fitted(f"{name}_{task.lower()}", model, target, **how)

    def members():
        boosting = new("GradientBoosting", n_estimators=5)
        return [("forest", new("RandomForest", n_estimators=4, max_depth=4)), ("boost", boosting)]

    # Intervals are out of bag only if 25 members, on average, have not seen a row.
    many = {"n_estimators": 90, "max_depth": 2, "oob_score": True}
    stump = getattr(committee, f"DecisionStump{task}")()
    yield of("forest_oob", new("RandomForest", **many), held_out=BAG)
    yield of("forest_oob_weights", new("RandomForest", **many), held_out=BAG, weight="weight")
    yield of("forest_oob_groups", new("RandomForest", **many), held_out=BAG, **weighted)
    pasting = new("Bagging", stump, n_estimators=60, max_samples=0.5, bootstrap=False)
    yield of("bag_pasting", pasting, held_out=BAG)
    columns = {"max_features": 0.6, "bootstrap_features": classifies, "n_estimators": 5}
    yield of("bag_columns", new("Bagging", **columns), form="typed")

    warm = new("Bagging", stump, n_estimators=50, max_features=4, warm_start=True)
    reference = new_reference(f"bag_warm_{task.lower()}", target, held_out=BAG)
    fit(reference, warm).set_params(n_estimators=80, max_samples=0.7)
    yield saved(reference, fit(reference, warm))

    line = linear_model.LogisticRegression() if classifies else linear_model.Ridge()
    scaled = make_pipeline(StandardScaler(), line)
    yield of("bag_sklearn", new("Bagging", scaled, n_estimators=3, max_features=2), form="numbers")
    yield of("adaboost_sklearn", new("AdaBoost", line, n_estimators=3), form="array")
    stopping = {"n_estimators": 200, "n_iter_no_change": 2, "learning_rate": 0.6, "subsample": 0.8}
    yield of("boosting_stopped", new("GradientBoosting", **stopping), weight="weight")
    yield of("boosting_from_zero", new("GradientBoosting", n_estimators=4, init="zero"))
    yield of("stack_passthrough", new("Stacking", members(), passthrough=True, cv=3), held_out=FOLD)
    averaged = new("Stacking", members(), refit=False, cv=model_selection.GroupKFold(3))
    yield of("stack_fold_average", averaged, held_out=FOLD, **weighted)
    folds = model_selection.KFold(3)
    final = new("Stacking", members(), line, refit=True, passthrough=True, cv=folds)
    yield of("stack_sklearn_combiner", final, form="array")
    soft = {"voting": "soft"} if classifies else {}
    folds = model_selection.StratifiedKFold(3) if classifies else model_selection.TimeSeriesSplit(3)
    yield of("vote_learned", new("Voting", members(), weights="learn", cv=folds, **soft))

    reference = new_reference(f"conformal_{task.lower()}", target)
    forest = fit(reference, new("RandomForest", **many))
    X, y = reference.X(forest, "train"), reference.y("train")
    yield saved(reference, analysis.conformal(forest, X, y))
    X, y = reference.X(forest, "new"), reference.y("new")
    stack = fit(reference, new("Stacking", [*members(), ("stump", stump)], cv=3))
    for name, model in [("forest", forest), ("stack", stack)]:
        pruned = analysis.prune(model, X, y, 0.2)
        assert len(pruned.estimators_) < len(model.estimators_)
        yield saved(new_reference(f"pruned_{name}_{task.lower()}", target), pruned)


def classifiers():
    few = {"n_estimators": 5, "random_state": 0}
    forest = committee.RandomForestClassifier(max_depth=3, **few)
    balanced = committee.RandomForestClassifier(class_weight="balanced_subsample", **few)
    yield fitted("forest_balanced", balanced, "grade", form="sparse")
    yield fitted("bag_hard", committee.BaggingClassifier(voting="hard", **few), "wet", form="array")
    yield fitted("adaboost_m1", committee.AdaBoostClassifier(algorithm="M1", **few), "sold")
    stopped = committee.LogitBoostClassifier(n_iter_no_change=2, random_state=0)
    yield fitted("logitboost_stopped", stopped, "sold")
    lines = committee.LogitBoostClassifier(linear_model.Ridge(), **few)
    yield fitted("logitboost_sklearn", lines, "grade", form="array")
    exponential = committee.GradientBoostingClassifier(loss="exponential", **few)
    yield fitted("boosting_exponential", exponential, "sold")
    members = [("forest", forest), ("stump", committee.DecisionStumpClassifier()), ("no", "drop")]
    yield fitted("vote_hard", committee.VotingClassifier(members, weights=[2, 1, 1]), "grade")
    plain = [
        ("lda", LinearDiscriminantAnalysis()),
        ("bayes", make_pipeline(MinMaxScaler(), GaussianNB())),
        ("svm", LinearSVC(random_state=0)),
        ("prior", DummyClassifier()),
    ]
    stack = committee.StackingClassifier(plain, cv=model_selection.StratifiedGroupKFold(3))
    yield fitted("stack_plain_sklearn", stack, "grade", form="numbers", groups="farm")


def regressors():
    few, both = {"n_estimators": 5, "random_state": 0}, ["crop", "straw"]
    quantiles = {"keep_targets": True, "min_samples_leaf": 5, **few}
    forest = committee.RandomForestRegressor(**quantiles)
    yield fitted("quantile_forest", forest, "crop", weight="weight")
    yield fitted("quantile_extra_trees_two", committee.ExtraTreesRegressor(**quantiles), both)
    state = np.random.RandomState(0)
    bag = committee.BaggingRegressor(linear_model.BayesianRidge(), 3, random_state=state)
    trusted = ("sklearn.linear_model._bayes.BayesianRidge",)
    yield fitted("bag_trusted", bag, "crop", form="array", trusted=trusted)
    for loss in ("absolute_error", "huber", "quantile", "poisson", "gamma"):
        booster = committee.GradientBoostingRegressor(loss=loss, **few)
        yield fitted(f"boosting_{loss}", booster, "crop")
    reference = new_reference("stack_plain_sklearn_values", "crop", form="numbers")
    names = "ElasticNet", "Lasso", "LinearRegression", "RidgeCV"
    plain = [(name, getattr(linear_model, name)()) for name in names]
    plain += [("svm", LinearSVR(random_state=0)), ("mean", DummyRegressor())]
    plain += [("frozen", FrozenEstimator(fit(reference, linear_model.Ridge())))]
    stack = committee.StackingRegressor(plain, cv=model_selection.ShuffleSplit(2, random_state=0))
    yield saved(reference, fit(reference, stack))


def dask_forest():
    import dask.dataframe as dd
    from distributed import Client

    reference = new_reference("forest_dask", "grade")
    forest = committee.RandomForestClassifier(12, max_depth=3, oob_score=True, random_state=0)
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None, **local):
        rows = dd.from_pandas(reference.rows("train"), npartitions=2)
        forest.fit(rows[list(reference.X(forest, "train"))], rows["grade"])
    return saved(reference, forest)


def write_answers(reference):
    model, arrays = reference.load(), {}
    for step in STEPS:
        if step == "held_out_intervals" and not reference.held_out:
            continue
        if step == "bags" and (is_conformal(model) or not hasattr(model, "estimators_samples_")):
            continue
        arrays |= {f"{step}.{key}": a for key, a in ask(step, reference, model).items()}
    if reference.held_out:
        assert arrays["held_out_intervals.source"] == reference.held_out, reference.name
    np.savez_compressed(FOLDER / "expected" / f"{reference.name}.npz", **arrays)
    if reference.form == "file":
        with tempfile.TemporaryDirectory() as folder:
            said = {c: command_output(c, reference.path, folder) for c in ("predict", "explain")}
        write_json(FOLDER / "expected" / f"{reference.name}.json", said)


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n", "utf-8")


def main():
    for name in ("rows", "models", "expected"):
        (FOLDER / name).mkdir()
    write_rows()
    references = [*first_models(), *classifiers(), *regressors()]
    for task in TARGETS:
        references += [*ensembles(task), *committees(task)]
    references += [*command_line_models(), dask_forest()]
    write_json(FOLDER / "index.json", [*map(asdict, references)])
    for reference in references:
        write_answers(reference)


if __name__ == "__main__":
    main()
