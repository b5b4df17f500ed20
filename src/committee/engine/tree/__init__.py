"""The stored form of trees.

A tree is an array of splits, a table of leaf values, and the category sets of its categorical
splits. Leaves have no record of their own. The root is split 0, and a tree without splits predicts
the first row of its values. `Trees` concatenates these arrays for all the trees of a model.

`splits` describes the packed record of a split, and `category_sets` that of a set. Code outside the
engine reads neither: it uses the decoded properties of `Tree` and `Trees`, such as `feature`.

Where a *node number* is needed, as in `apply`, the root is node 0 and the children of split `s`
are the nodes `2 s + 1` and `2 s + 2`.
"""
