# The public names. `__init__.py` reads this file too.
from .by_feature import feature_contributions as feature_contributions
from .by_member import member_contributions as member_contributions
from .by_member import member_disagreement as member_disagreement
from .curves import error_curve as error_curve
from .curves import margins as margins
from .curves import staged_margins as staged_margins
from .majority import majority_vote_curve as majority_vote_curve
from .majority import majority_vote_error as majority_vote_error
from .pairs import diversity as diversity
from .permutation import permutation_importance as permutation_importance
from .resampling import bias_variance as bias_variance
from .resampling import bootstrap_error as bootstrap_error
from .selection import member_importance as member_importance
from .selection import prune as prune
from .uncertainty import conformal as conformal
