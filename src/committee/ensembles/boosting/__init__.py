"""AdaBoost, LogitBoost and gradient boosting.

In gradient boosting, `gradient` has the estimators and `gradient_base` their fit. `parameters`
translates their parameters for the engine, `trainer` sets it up, and `loop` runs the rounds. With
`n_estimators="auto"`, `path_search` first boosts on the folds of `search_splits`, `plan` turns what
it finds into rounds and a rate, and `schedule` gives each round its trees.

The losses and the steps of a round are compiled, and so are in `engine.grow.leafwise`. To add a
loss, read its module `losses`.
"""
