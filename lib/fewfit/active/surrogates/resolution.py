"""Resolution of a learner's `model` argument to its surrogates."""

from collections.abc import Hashable
from typing import NamedTuple

from fewfit._arrays import FloatArray
from fewfit._validation import make_unknown_value_error
from fewfit.active.ridge import PaperRidge
from fewfit.active.surrogates import Surrogate
from fewfit.active.surrogates.bootstrap import BootstrapSurrogate, Regressor, RidgeSurrogate
from fewfit.active.surrogates.classifier import ClassifierSurrogate, is_classifier
from fewfit.active.surrogates.gaussian_process import GaussianProcessSurrogate

type ModelLike = str | Surrogate | Regressor


class Surrogates(NamedTuple):
    """A learner's surrogates, by role."""

    prediction: Surrogate  # `predict`, error estimates, and the strategies of the papers
    acquisition: Surrogate  # `strategy="auto"`, `best`, improvement probabilities and `explain`
    failure: GaussianProcessSurrogate
    uses_raw_table: bool = False  # whether `prediction` takes the raw table instead of the encoded features
    ridge_penalty: float | None = (
        None  # λ if `prediction` is the paper's ridge, for which "auto" then designs
    )
    informed_targets: frozenset[Hashable] = frozenset()  # those whose prior has learnt from a source


def validate_model_tasks(model: ModelLike, tasks: set[str]) -> None:
    """Refuse a model that cannot predict every target. Only "auto" predicts both numbers and classes."""
    if model != "auto" and (
        unsupported := tasks - {"classification" if is_classifier(model) else "regression"}
    ):
        raise ValueError(f'The model {model!r} does not support {unsupported.pop()}. Use model="auto".')


def resolve_surrogates(model: ModelLike, X: FloatArray, seed: int) -> Surrogates:
    """Assign surrogates to roles for the encoded pool `X`."""
    model, process = getattr(model, "surrogate_name", model), GaussianProcessSurrogate(X)
    if isinstance(model, str):
        if model not in ("ridge", "auto"):
            raise make_unknown_value_error("model", model, ["ridge", "auto"])
        model = PaperRidge() if model == "ridge" else process
    if not isinstance(model, type):
        if isinstance(model, Surrogate):
            return Surrogates(model, model, process)
        if hasattr(model, "fit") and hasattr(model, "predict"):
            adapter = RidgeSurrogate if type(model) is PaperRidge else BootstrapSurrogate
            surrogate = (ClassifierSurrogate if is_classifier(model) else adapter)(model, seed)
            penalty = model.penalty if isinstance(model, PaperRidge) else None
            # A plain regressor has no prior and no calibrated covariance, so the process judges its error.
            return Surrogates(surrogate, process, process, surrogate.uses_raw_table, penalty)
    raise TypeError(
        f"model must be a Surrogate, or an object with fit and predict such as Ridge(); got {model!r}."
    )
