# The public names. `__init__.py` reads this file too.
from . import analysis as analysis
from .auto.estimators import CommitteeClassifier as CommitteeClassifier
from .auto.estimators import CommitteeRegressor as CommitteeRegressor
from .data.files import read_table as read_table
from .ensembles.adaboost import AdaBoostClassifier as AdaBoostClassifier
from .ensembles.adaboost import AdaBoostRegressor as AdaBoostRegressor
from .ensembles.bagging import BaggingClassifier as BaggingClassifier
from .ensembles.bagging import BaggingRegressor as BaggingRegressor
from .ensembles.forest import ExtraTreesClassifier as ExtraTreesClassifier
from .ensembles.forest import ExtraTreesRegressor as ExtraTreesRegressor
from .ensembles.forest import RandomForestClassifier as RandomForestClassifier
from .ensembles.forest import RandomForestRegressor as RandomForestRegressor
from .ensembles.gradient import GradientBoostingClassifier as GradientBoostingClassifier
from .ensembles.gradient import GradientBoostingRegressor as GradientBoostingRegressor
from .ensembles.logitboost import LogitBoostClassifier as LogitBoostClassifier
from .ensembles.stacking import StackingClassifier as StackingClassifier
from .ensembles.stacking import StackingRegressor as StackingRegressor
from .ensembles.voting import VotingClassifier as VotingClassifier
from .ensembles.voting import VotingRegressor as VotingRegressor
from .members.stump import DecisionStumpClassifier as DecisionStumpClassifier
from .members.stump import DecisionStumpRegressor as DecisionStumpRegressor
from .members.tree import DecisionTreeClassifier as DecisionTreeClassifier
from .members.tree import DecisionTreeRegressor as DecisionTreeRegressor
from .reporting.page import report as report
from .storage import load as load
from .storage import save as save
from .storage.export import to_onnx as to_onnx

__version__: str
