import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from support.released_files import VALUES, X

from committee import RandomForestRegressor, VotingRegressor


def with_unusual_parameters():
    """A model whose file holds settings, and values of many types."""
    state = np.random.Generator(np.random.MT19937(0))
    forest = RandomForestRegressor(2, categorical_features=range(2, 3), random_state=state)
    members = [("forest", forest), ("mean", DummyRegressor())]
    model = VotingRegressor(members, weights=pd.Series([2, 1])).set_output(transform="pandas")
    return model.fit(X, VALUES)
