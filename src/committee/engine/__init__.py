"""Numba kernels on plain arrays: binning, histograms, tree growing, prediction and SHAP values."""
