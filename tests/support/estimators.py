"""Build any public estimator in a size that fits quickly, and read its output."""

import numpy as np

import committee

NAMES = [name for name in committee.__all__ if name.endswith(("Classifier", "Regressor"))]


def build(name, **parameters):
    """Return the estimator of this name, small and seeded.

    It ignores the `parameters` that it does not have, so that one call suits every name. The
    default members of a vote or a stack receive them too.
    """
    defaults = {"n_estimators": 5, "random_state": 0, "voting": "soft", "cv": 3}
    if name.startswith("GradientBoosting"):
        defaults |= {"min_samples_leaf": 1, "learning_rate": 0.5}
    if name.startswith("Committee"):
        defaults["recipe"] = {"stages": {"shallow boosting": 1, "linear": 1}}
    estimator_class = getattr(committee, name)
    if name.startswith(("Voting", "Stacking")):
        suffix = "Classifier" if name.endswith("Classifier") else "Regressor"
        tree = build(f"DecisionTree{suffix}", **parameters)
        boosting = build(f"GradientBoosting{suffix}", **parameters)
        model = estimator_class([("tree", tree), ("boosting", boosting)])
    else:
        model = estimator_class()
    known = model.get_params(deep=False)
    return model.set_params(
        **{key: value for key, value in (defaults | parameters).items() if key in known}
    )


def output(model, X):
    """Return the model's probabilities if it has any, and otherwise its predictions."""
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def output_on(scale, model, X):
    """Return the model's output on a scale that an explanation names, from its public methods."""
    if scale == "vote share":
        return np.eye(len(model.classes_))[model.transform(X)].mean(axis=1)
    if scale == "log value":
        return np.log(model.predict(X))
    method = {"value": "predict", "probability": "predict_proba", "log odds": "decision_function"}
    return getattr(model, method[scale])(X)


def with_raw_probabilities(model):
    """AdaBoost and LogitBoost lose their calibration. Any other model is left as it is."""
    if "probabilities" in model.get_params(deep=False):
        model.set_params(probabilities="raw")
    return model
