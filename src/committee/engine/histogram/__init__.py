"""Histograms: for each feature and bin, the sums over the rows of a node.

Each row contributes a *pair* of integers, such as its quantised gradient and hessian. A histogram
is one flat int64 array, divided in three levels:

- A *cell* is two int64: the sum of the pairs in one bin of one feature.
- A *lane group* is up to eight features, one in each SIMD lane. Their cells are interleaved, with
  shape (n_bins, 8, 2), so that one vector instruction works on the same bin of all eight.
- A *feature group* is a few lane groups that are built together, in one pass over the rows, and
  that stay in cache meanwhile. It begins with eight spare cells, which padding is added to.

`layout` assigns these positions. `rowwise` stores, for each row, the cells that it adds to, as
LightGBM's row-wise mode does. `build` adds them up. Where most rows are in their features' most
frequent bins, those bins are *skipped*, and restored afterwards by subtraction from the total.
"""
