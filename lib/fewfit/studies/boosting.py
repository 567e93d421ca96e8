"""The boosting paper's experiment (its section 4), and tests of its claims."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score
from sklearn.model_selection import train_test_split

from fewfit._arrays import FloatArray, IntArray
from fewfit.boosting.classifier import ConcurrentAdaBoostClassifier
from fewfit.studies.runner import Condition, RandomState, RunOptions, run_study

SCORES = ["accuracy", "roc_auc", "f1", "precision", "recall"]
CLASSIC, REAL = "classic AdaBoost", "real (our default)"
ACCURACY_TOLERANCE = 0.01  # the largest loss of accuracy that counts as the paper's "minimum to none"

type Features = pd.DataFrame | np.ndarray | sparse.csr_matrix
type Split = tuple[Features, Features, np.ndarray, np.ndarray]
type Variants = Mapping[str, Mapping[str, Any]]


def variant(p: int, s: float, rounds: int) -> dict[str, Any]:
    """Return the classifier's keyword arguments for the paper's algorithm.

    Parameters
    ----------
    p, rounds : int
        The number of weak learners in a round, and the number of rounds.
    s : float
        Each resample's size, as a fraction of the rows.
    """
    return {"algorithm": "discrete", "n_learners": p, "subsample": s, "n_estimators": rounds}


def paper_variants(p: int, shares: Sequence[float], rounds: int) -> dict[str, dict[str, Any]]:
    """Return keyword arguments by name for classic AdaBoost (p = s = 1), each s, and the default algorithm.

    Parameters
    ----------
    p, rounds : int
        As in `variant`. The default algorithm ignores `rounds`, and selects its round count and depth.
    shares : list of float
        The values of s.
    """
    concurrent = {f"s = {100 * s:g}%": variant(p, s, rounds) for s in sorted(shares)}
    return {CLASSIC: variant(1, 1.0, rounds), **concurrent, REAL: {"n_learners": p}}


def generated_table(rows: int = 433_043, seed: int = 0) -> tuple[FloatArray, IntArray]:
    """Generate (X, y) with the shape and the class frequencies of the paper's quasar table.

    Parameters
    ----------
    rows, seed : int
        The number of rows, and the random seed.
    """
    return make_classification(
        rows, 10, n_informative=6, n_clusters_per_class=3, weights=[0.756], random_state=seed
    )


def split(X: Features, y: ArrayLike, seed: int) -> Split:
    """Return X_train, X_test, y_train and y_test of a stratified 80/20 split.

    Parameters
    ----------
    X, y : array or DataFrame
        Features and class labels. A single column "text" becomes word n-grams, fitted on the training rows.
    seed : int
        The random seed.
    """
    X_train, X_test, y_train, y_test = train_test_split(
        X, np.asarray(y), test_size=0.2, stratify=y, random_state=seed
    )
    if list(getattr(X, "columns", [])) == ["text"]:
        vectorizer = CountVectorizer(ngram_range=(1, 3), dtype=np.float64)
        X_train, X_test = vectorizer.fit_transform(X_train["text"]), vectorizer.transform(X_test["text"])
    return X_train, X_test, y_train, y_test


def _compute_scores(model: ConcurrentAdaBoostClassifier, X: Features, y: np.ndarray) -> list[float]:
    """Return `SCORES` for the second of two classes, or macro-averaged over more classes."""
    probabilities = model.predict_proba(X)
    y_true, y_pred = np.searchsorted(model.classes_, y), probabilities.argmax(axis=1)
    labels = [1] if len(model.classes_) == 2 else np.unique(y_true)
    auc = np.mean([roc_auc_score(y_true == c, probabilities[:, c]) for c in labels])
    precision, recall, f1, _ = precision_recall_fscore_support(
        y_true, y_pred, labels=labels, average="macro", zero_division=0
    )
    return [np.mean(y_true == y_pred), auc, f1, precision, recall]


def _evaluate_runs(X: Features, y: ArrayLike, variants: Variants, seed: int, runs: range) -> pd.DataFrame:
    records = []
    for run in runs:
        run_seed = int(np.random.default_rng([seed, run]).integers(2**31))
        X_train, X_test, y_train, y_test = split(X, y, run_seed)
        for name, settings in variants.items():
            model = ConcurrentAdaBoostClassifier(**settings, n_jobs=1, random_state=run_seed)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # `rounds` reports it
                if run == runs[0]:  # so that loading compiled code is not timed
                    clone(model).set_params(n_estimators=1).fit(X_train, y_train)
                start = time.perf_counter()
                model.fit(X_train, y_train)
            seconds = time.perf_counter() - start
            metadata = name, model.n_learners, settings.get("subsample", np.nan), run, model.n_estimators_
            records.append([*metadata, *_compute_scores(model, X_test, y_test), seconds])
    return pd.DataFrame(records, columns=["variant", "p", "s", "run", "rounds", *SCORES, "seconds"])


def evaluate(
    datasets: Mapping[str, tuple[Features, ArrayLike]],
    variants: Variants,
    runs: int = 20,
    random_state: RandomState = 0,
    **options: Unpack[RunOptions],
) -> pd.DataFrame:
    """Fit and test each variant on repeated 80/20 splits of each data set.

    Parameters
    ----------
    datasets : dict
        (X, y) by name.
    variants : dict
        The classifier's keyword arguments by name, as from `paper_variants`.
    runs : int, default=20
        The number of splits, which all variants share.
    random_state : int, Generator or None, default=0
        Seeds the splits and the classifiers.
    **options
        Execution options, as in `compare`.

    Returns
    -------
    DataFrame
        One row for each fit: dataset, variant, p, s, run, rounds, the test scores, and seconds on one thread.
    """
    conditions = [Condition({"dataset": name}, (X, y, variants)) for name, (X, y) in datasets.items()]
    return run_study(
        _evaluate_runs, conditions, runs, random_state, title="Boosting", runs_per_task=2, **options
    )


def summary(scores: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return Tables 1 and 2: the mean and standard deviation over splits, by data set and variant.

    Parameters
    ----------
    scores : DataFrame
        The result of `evaluate`.
    columns : list of str
        The columns to summarise.
    """
    return scores.groupby(["dataset", "variant"], sort=False)[list(columns)].agg(["mean", "std"]).round(4)


def staged_errors(parts: Split, variants: Variants, seed: int = 0) -> pd.DataFrame:
    """Return the test error after each fitted round, in the columns variant, round and error.

    Parameters
    ----------
    parts : tuple
        The result of `split`.
    variants : dict
        The classifier's keyword arguments by name.
    seed : int, default=0
        The classifiers' `random_state`.
    """
    (X_train, X_test, y_train, y_test), records = parts, []
    for name, settings in variants.items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = ConcurrentAdaBoostClassifier(**settings, random_state=seed).fit(X_train, y_train)
        records += [(name, t, 1 - score) for t, score in enumerate(model.staged_score(X_test, y_test), 1)]
    return pd.DataFrame(records, columns=["variant", "round", "error"])


def _format_distinct_values(value: float, threshold: float, digits: int) -> tuple[str, str]:
    """Format both numbers with at least `digits` decimals, and up to 8 if they would otherwise be equal."""
    while round(value, digits) == round(threshold, digits) and digits < 8:
        digits += 1
    return f"{value:.{digits}f}", f"{threshold:.{digits}f}"


def _check_claims(scores: pd.DataFrame) -> Iterator[tuple[str, str, bool]]:
    """Yield each claim, the evidence and whether it holds, for one data set."""
    means = scores.groupby("variant")[["s", "accuracy", "seconds"]].mean()
    concurrent = means.drop([CLASSIC, REAL]).sort_values("s")
    smallest, largest, best = concurrent.iloc[0], concurrent.iloc[-1], concurrent["accuracy"].idxmax()

    loss = concurrent["accuracy"][best] - smallest["accuracy"]
    loss_text = _format_distinct_values(loss, ACCURACY_TOLERANCE, 4)[0]
    evidence = f"{smallest.name} loses {loss_text} to the best, {best}"
    claim = f"the smallest resample loses at most {ACCURACY_TOLERANCE} of accuracy"
    yield claim, f"{best} is the best" if best == smallest.name else evidence, loss <= ACCURACY_TOLERANCE

    ratio = largest["seconds"] / smallest["seconds"]
    evidence = f"{largest.name} takes {_format_distinct_values(ratio, 2, 1)[0]} times as long"
    yield "the smallest resample at least halves the time", evidence, ratio >= 2

    by_run = scores.pivot(index="run", columns="variant", values="accuracy")
    gains = by_run[largest.name] - by_run[CLASSIC]
    gain, threshold = _format_distinct_values(gains.mean(), 2 * gains.sem(), 4)
    evidence = f"a gain of {gain} at {largest.name}; two standard errors are {threshold}"
    yield "p learners beat one by two standard errors", evidence, gains.mean() > 2 * gains.sem()


def claims(scores: pd.DataFrame) -> pd.DataFrame:
    """Test the paper's three claims on each data set. Return the evidence (`found`) and verdict (`held`).

    Parameters
    ----------
    scores : DataFrame
        The result of `evaluate` with `paper_variants`.
    """
    groups = scores.groupby("dataset", sort=False)
    rows = [(name, *claim) for name, group in groups for claim in _check_claims(group)]
    return pd.DataFrame(rows, columns=["dataset", "claim", "found", "held"]).set_index(["dataset", "claim"])


def in_words(scores: pd.DataFrame) -> str:
    """Describe where each claim held, and compare the default algorithm with the paper's best variant.

    Parameters
    ----------
    scores : DataFrame
        The result of `evaluate` with `paper_variants`.
    """
    lines = []
    for claim, held in claims(scores)["held"].groupby("claim", sort=False):
        datasets = held.index.get_level_values("dataset")
        groups = {"held": datasets[held.to_numpy()], "did not hold": datasets[~held.to_numpy()]}
        verdicts = [f"{verdict} on {' and '.join(names)}" for verdict, names in groups.items() if len(names)]
        lines.append(f"The claim “{claim}” {'; it '.join(verdicts)}.")
    for name, group in scores.groupby("dataset", sort=False):
        means = group.groupby("variant")[["accuracy", "rounds"]].mean()
        best = means["accuracy"].drop([CLASSIC, REAL]).idxmax()
        real_text, best_text = _format_distinct_values(means["accuracy"][REAL], means["accuracy"][best], 3)
        lines.append(
            f"On {name}, our default has an accuracy of {real_text} with {means['rounds'][REAL]:.0f} rounds; "
            f"the paper's best, {best}, has {best_text} with {means['rounds'][best]:.0f}."
        )
    return "\n".join(lines)
