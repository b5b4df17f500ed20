"""Scores, comparisons and explanations of fitted models."""

from lazy_loader import attach_stub

# Names are imported on first use, so that a command loads only what it needs.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
