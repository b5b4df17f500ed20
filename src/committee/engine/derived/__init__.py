"""The kernels behind `DerivedFeatures`.

`combinations.py` screens sums, differences, products and ratios by histograms of residuals.
`keys.py` hashes the values of some features into one key for each row, numbers the distinct keys,
and takes out-of-fold means within them.
"""
