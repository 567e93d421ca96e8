"""Learning from few labels and few samples."""

# Lazy, so that `import fewfit` and the command line help load no numerical library.
lazy from fewfit.active.auto_classifier import AutoClassifier
lazy from fewfit.active.learner import ActiveLearner
lazy from fewfit.boosting.classifier import ConcurrentAdaBoostClassifier
lazy from fewfit.boosting.regressor import ConcurrentAdaBoostRegressor
lazy from fewfit.data.datasets import load_dataset
lazy from fewfit.gp.regressor import AutoRegressor
lazy from fewfit.studies.comparison import compare

__all__ = [
    "ActiveLearner",
    "AutoClassifier",
    "AutoRegressor",
    "ConcurrentAdaBoostClassifier",
    "ConcurrentAdaBoostRegressor",
    "compare",
    "load_dataset",
]
