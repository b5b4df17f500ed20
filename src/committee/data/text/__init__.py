"""Free text as features.

`kinds` says whether a column of strings is text. `documents` holds such a column, `words` splits it
into words, and `terms` counts their hashed n-grams. `scorer` learns features from those counts: a
few scores by `ridge`, and the presence of `keywords`. `training` gives it its targets and folds.
"""
