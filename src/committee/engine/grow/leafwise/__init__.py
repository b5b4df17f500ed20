"""The grower for gradient boosting: best-first, on histograms, with threads sharing a tree."""
