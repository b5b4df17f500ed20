"""AdaBoost, LogitBoost and gradient boosting.

In gradient boosting, `gradient` has the estimators, `parameters` translates their parameters for
the engine, and `loop` runs the rounds. The losses and the steps of a round are compiled, and so are
in `engine.grow.leafwise`. To add a loss, read its module `losses`.
"""
