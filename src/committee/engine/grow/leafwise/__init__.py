"""Gradient boosting's grower: leaf-wise trees on histograms, as in LightGBM.

Python calls `booster.LeafwiseBooster.grow_round`, and every thread then runs
`rounds.boosting_kernel`, which takes these steps for each output:

1. Compute each row's gradient and hessian at its raw score (`objective`, by one of the `losses`).
2. Quantise them to integers. Sums are then exact, so the number of threads changes no result.
3. Sample the rows, and make the root.
4. Build the histogram of the smaller new leaf, and get its sibling's by subtraction. Search both
   for their best splits (`find_splits`, which calls `search`), and push them on a heap.
5. Pop the leaf with the greatest gain, write its split and partition its rows (`leaves`).
   Go back to step 4, until the tree has `max_leaves` leaves or no split gains anything.
6. Give each leaf its Newton step times the learning rate, and add that to its rows' raw scores.
   For a loss that refits its leaves, Python does this step after the kernel has returned.

A round can be suspended between two splits, for Ctrl-C or so that `threads` can change the size of
the team, which then gets the half-grown tree from `handover`.

`state` defines the records that these steps share. To add a loss, read `losses`.
"""
