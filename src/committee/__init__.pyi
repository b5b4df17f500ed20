# The public names. `__init__.py` reads this file too.
from . import analysis as analysis
from .auto.estimators import CommitteeClassifier as CommitteeClassifier
from .auto.estimators import CommitteeRegressor as CommitteeRegressor
from .derived.transformer import DerivedFeatures as DerivedFeatures
from .ensembles.bagging.bagging import BaggingClassifier as BaggingClassifier
from .ensembles.bagging.bagging import BaggingRegressor as BaggingRegressor
from .ensembles.bagging.forest import ExtraTreesClassifier as ExtraTreesClassifier
from .ensembles.bagging.forest import ExtraTreesRegressor as ExtraTreesRegressor
from .ensembles.bagging.forest import RandomForestClassifier as RandomForestClassifier
from .ensembles.bagging.forest import RandomForestRegressor as RandomForestRegressor
from .ensembles.boosting.adaboost import AdaBoostClassifier as AdaBoostClassifier
from .ensembles.boosting.adaboost import AdaBoostRegressor as AdaBoostRegressor
from .ensembles.boosting.gradient import GradientBoostingClassifier as GradientBoostingClassifier
from .ensembles.boosting.gradient import GradientBoostingRegressor as GradientBoostingRegressor
from .ensembles.boosting.logitboost import LogitBoostClassifier as LogitBoostClassifier
from .ensembles.stacking.stacking import StackingClassifier as StackingClassifier
from .ensembles.stacking.stacking import StackingRegressor as StackingRegressor
from .ensembles.stacking.voting import VotingClassifier as VotingClassifier
from .ensembles.stacking.voting import VotingRegressor as VotingRegressor
from .interop.onnx import to_onnx as to_onnx
from .io.reader import read_table as read_table
from .learners.trees.decision_tree import DecisionTreeClassifier as DecisionTreeClassifier
from .learners.trees.decision_tree import DecisionTreeRegressor as DecisionTreeRegressor
from .learners.trees.stump import DecisionStumpClassifier as DecisionStumpClassifier
from .learners.trees.stump import DecisionStumpRegressor as DecisionStumpRegressor
from .reporting.page import report as report
from .storage import load as load
from .storage import save as save

__version__: str
