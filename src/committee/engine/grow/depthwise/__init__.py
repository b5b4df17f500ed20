"""The grower of decision trees and forests. Each tree is grown by one thread, depth first.

Features arrive as *codes*: the rank of each exact value from 1, or 0 if the value is missing.
`grower` allocates the arrays and calls `builder`, which takes each node through these steps:

1. `statistics` sums the node's samples, by class or by target. A pure node becomes a leaf.
2. `splitter` draws features. In a small node `batch_search` searches eight of them at once, and in
   a large one `histogram_search` searches one at a time, with `category_search` for categories.
   Extremely randomised trees try only one threshold of a feature, from `random_thresholds`.
3. `criterion` scores each candidate split from the sums on its left, and the node keeps the best.
4. `builder` partitions the samples and puts the split on the frontier. That is a stack, for
   depth-first growth, or a heap by gain if the number of leaves is limited. `monotonic` bounds
   the children's values.
"""
