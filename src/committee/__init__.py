"""Fast ensemble learning for tables: bagging, boosting, stacking and voting."""

from committee._lazy import lazy_exports

__version__ = "0.2.0"

# Names are imported on first use, so that `committee --help` loads neither Numba nor scikit-learn.
__getattr__, __dir__, __all__ = lazy_exports(__name__, __file__)
