"""What `set_output` and `set_fit_request` and its like have set on an estimator.

scikit-learn keeps these in private attributes, and has no public way to read the first. A file
stores them as the calls that set them, which any release of scikit-learn can replay.
"""

import inspect
import re
from functools import cache

from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import CallbackContext, FitCallback
from sklearn.utils.metadata_routing import MetadataRequest

Settings = dict[str, dict[str, object]]  # The keyword arguments of each setter, by its name.

_REQUEST_SETTER = re.compile(r"set_(\w+)_request")
_OUTPUT_CONTAINERS = ("default", "pandas", "polars")


class _BlankTransformer(TransformerMixin, BaseEstimator):
    """It has no attributes, so any that it gains were made by scikit-learn."""

    def get_feature_names_out(self) -> list[str]:  # Only a class with this has `set_output`.
        return []


@cache
def _attributes_of_output(container: str) -> dict[str, object]:
    return vars(_BlankTransformer().set_output(transform=container))


def settings_of(estimator: object) -> Settings:
    attributes = vars(estimator)
    settings: Settings = {}
    for container in _OUTPUT_CONTAINERS:
        expected = _attributes_of_output(container)
        if all(attributes.get(name) == value for name, value in expected.items()):
            settings["set_output"] = {"transform": container}
    for request in attributes.values():
        if isinstance(request, MetadataRequest):
            for setter in filter(None, map(_REQUEST_SETTER.fullmatch, dir(type(estimator)))):
                settings[setter[0]] = dict(getattr(request, setter[1]).requests)
    return settings


def apply_settings(estimator: object, settings: Settings) -> None:
    for name, arguments in settings.items():
        if name != "set_output" and not _REQUEST_SETTER.fullmatch(name):
            raise ValueError(f"{name[:80]!r} is not a setting")
        setter = getattr(estimator, name)
        # Metadata that was never requested need not exist in this release of scikit-learn.
        known = inspect.signature(setter).parameters
        given = {
            key: value for key, value in arguments.items() if value is not None or key in known
        }
        with config_context(enable_metadata_routing=True):
            setter(**given)


def is_kept_by_scikit_learn(name: str, value: object) -> bool:
    """Whether the attribute is a private one that holds a setting or callbacks."""
    if not name.startswith("_"):
        return False
    if name in _attributes_of_output("default") or isinstance(
        value, MetadataRequest | CallbackContext
    ):
        return True
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], FitCallback)
