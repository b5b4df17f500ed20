"""Shapley values that kernels compute: of the features in trees, and of the members in a median.

A *player* is what gets a Shapley value: one column, or all the copies of a column. `values` is the
entry point for exact TreeSHAP on a weighted sum of trees, and divides the rows in blocks. For each
block, `edge_list` lays out one tree at a time as a depth-first list of its edges. A kernel goes
through that list without recursion, and keeps what it knows of the current path in a *workspace*
that is indexed by depth. At each edge, `row_states` tells which rows follow it.

The two kernels differ in what an absent player means. In `path_dependent`, a row goes both ways at
the player's splits, as the training rows did. In `interventional`, the player takes its value from
each background row in turn. `median` stands apart: its players are the members of an ensemble.
"""
