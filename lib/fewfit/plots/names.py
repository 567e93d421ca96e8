"""Colours, and strategy, setting and metric names. This module must not import a plotting library."""

from collections.abc import Mapping

# Okabe and Ito's colour-blind-safe palette, with two of Paul Tol's colours.
GREY, ORANGE, SKY, GREEN, BLUE, RED = "#7f7f7f", "#e69f00", "#56b4e9", "#009e73", "#0072b2", "#d55e00"
PINK, INDIGO, OLIVE, BLACK = "#cc79a7", "#332288", "#999933", "#1a1a1a"
CLASS_PALETTE = [BLUE, RED, GREEN, ORANGE, PINK, SKY, OLIVE, "#882255", "#8c510a", GREY]

MODEL_SEPARATOR = " + "  # between a strategy and the settings that differ within a comparison

SETTING_LABELS = {  # the setting columns of the result of `compare`
    "model": "model",
    "task": "task",
    "sources": "sources",
    "penalty": "λ",
    "evaluate": "evaluation",
    "goal": "goal",
    "initial": "initial set",
    "n_initial": "K0",
    "batch": "batch",
    "label_noise": "label noise",
    "budget": "budget",
    "pool_share": "pool share",
    "random_state": "seed",
}

_METRICS = {  # metric: (label, lower is better)
    "rmse": ("RMSE", True),
    "cc": ("CC", False),
    "error_rate": ("Error rate", True),
    "balanced_accuracy": ("Balanced accuracy", False),
    "log_loss": ("Log loss", True),
    "regret": ("Regret", True),
    "top_found": ("Top rows found", False),
    "hypervolume": ("Hypervolume", False),
}


def split_name(name: str) -> tuple[str, str]:
    """Split "igs + ridge" into (strategy, settings). The settings are "" if the name has none."""
    strategy, _, model = name.partition(MODEL_SEPARATOR)
    return strategy, model


def format_settings(settings: Mapping[str, object]) -> str:
    """Return text such as "ridge, holdout evaluation, batch = 4"."""

    def format_setting(name: str, value: object) -> str:
        label = SETTING_LABELS.get(name, name)
        if value is None:
            text = f"default {label}" if name in ("n_initial", "budget") else f"{label} not recorded"
            return {"task": "regression", "sources": "no source"}.get(name, text)
        text = f"{value}" if name in ("model", "task") else f"{label} = {value}"
        return f"{value} {label}" if name == "evaluate" else text

    return ", ".join(format_setting(name, value) for name, value in settings.items())


def format_metric_label(metric: str) -> str:
    """Return a metric's display name."""
    return _METRICS[metric][0] if metric in _METRICS else metric


def is_lower_better(metric: str) -> bool:
    """Return whether `metric` is a loss. As in scikit-learn, names that end in "_score" are not."""
    return _METRICS[metric][1] if metric in _METRICS else not metric.endswith("_score")
