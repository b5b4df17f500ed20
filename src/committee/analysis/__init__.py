"""Scores, comparisons and explanations of fitted models."""

from committee._lazy import lazy_exports

# Names are imported on first use, so that a command loads only what it needs.
__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
