"""Bagging, random forests and extra trees. All are fitted by `base.BaggedEnsemble.fit`:

1. `draws` plans each member's rows and columns, from one seed for each member.
2. A learner fits the members side by side: `learners.trees` for our trees, or `learners.external`.
3. `out_of_bag` sums each member's outputs on the rows that it did not draw, if a score is wanted.
4. The rule is the mean of the members.

`sharded` takes the same steps on a Dask DataFrame, each member on one shard.
"""
