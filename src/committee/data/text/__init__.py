"""Free text as features.

`kinds` says whether a column of strings is text. `documents` holds such a column, `words` splits it
into words, and `terms` counts their hashed n-grams. `scorer` learns a few scores from those counts,
with the regression in `ridge`.
"""
