"""Prediction with stored trees. There are two methods, and their results have the same bits.

*Traversal* (`traversal`) takes each row from the root to a leaf. It suits few rows or large trees.

*Bit-vector evaluation* (`bitvector`) works in the manner of QuickScorer, but with a bit for each
row, not for each leaf. `bitvector_model` lists the trees' distinct conditions, once for a model.
For each block of 512 rows, `bitmasks` evaluates every condition to a bitmask of the rows that meet
it. A split then divides a node's rows with a few bitwise instructions, and no branch.

`predictor` has the entry points. It asks `cost_model` which method is quicker, divides the rows
among threads, and makes a sparse table dense, block by block. Python allocates a *workspace* for
the kernels. Every row adds up its trees in order, so the number of threads changes no bit.

`sparse_leaves` builds on `predictor`, for trees of so many classes that their values are sparse.
"""
