"""Voting and stacking. Both are fitted by `base.NamedEnsemble.fit`. A stack takes these steps:

1. `cross_fitting` fits each member on each fold, and on all rows if it is to be refitted.
2. `out_of_fold` records their predictions of the test rows. These are the `meta_features`.
3. The final estimator learns from that record. By default it is a `blend`.
4. The rule, a `combiner.FittedCombiner`, holds the final estimator and the record.

A vote fits its members on all rows, and uses the folds only to learn its weights.
"""
