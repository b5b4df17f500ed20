"""Features that are derived from a table's own, and the models that learn from them.

`screen` chooses features by the residuals of a quick booster, `derivation` computes them, and
`transformer` is the public face of both. `estimators` joins a transformer and a model into one.
"""
