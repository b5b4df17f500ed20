"""Weka's decision stump: one split, with a left leaf, a right leaf and one for missing values.

It finds the best of all thresholds, at about the cost of a histogram. `grower` owns the arrays, and
has `coarse_bins` group the exact ranks of each many-valued feature in up to 1,000 bins, once for
all stumps. For each stump, a team of threads then takes these steps:

1. `histograms` quantises the samples' weights and targets, and sums them by bin.
2. `splitter` scores the thresholds between bins, by the entropy or squared error of `criterion`.
   For each coarse bin, it also computes an upper bound on the score of any threshold inside it.
3. `splitter` goes through the sorted samples of the few bins whose bound reaches the best score.
4. `leaves` places the threshold, and computes each leaf's value and each sample's prediction.
"""
