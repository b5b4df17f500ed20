# The public names. `__init__.py` reads this file too.
from .conformal_prediction import conformal as conformal
from .diagnostics.curves import error_curve as error_curve
from .diagnostics.curves import margins as margins
from .diagnostics.curves import staged_margins as staged_margins
from .diagnostics.diversity import diversity as diversity
from .diagnostics.majority import majority_vote_curve as majority_vote_curve
from .diagnostics.majority import majority_vote_error as majority_vote_error
from .diagnostics.pruning import member_importance as member_importance
from .diagnostics.pruning import prune as prune
from .diagnostics.resampling import bias_variance as bias_variance
from .diagnostics.resampling import bootstrap_error as bootstrap_error
from .explain.by_feature import feature_contributions as feature_contributions
from .explain.by_member import member_contributions as member_contributions
from .explain.by_member import member_disagreement as member_disagreement
from .explain.dependence import partial_dependence as partial_dependence
from .explain.permutation import permutation_importance as permutation_importance
from .explain.words import word_contributions as word_contributions
