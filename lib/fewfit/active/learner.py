"""The ask-and-tell loop behind the studies, the widgets and the campaigns."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd

from fewfit._arrays import FloatArray
from fewfit._validation import RandomState, to_seed, validate_integer
from fewfit.active import decisions, diagnostics
from fewfit.active._kernels import select_argmax
from fewfit.active.decisions import StoppingVerdict
from fewfit.active.explanation import Explanation, explain_targets
from fewfit.active.ids import IdsLike, RowIds
from fewfit.active.pool import Pool
from fewfit.active.registry import StrategyLike, get_strategy_name, resolve_strategy
from fewfit.active.shared_factors import resolve_shared_columns, select_shared_level
from fewfit.active.sources import SourcesLike, fit_sources
from fewfit.active.strategies.greedy import GSx
from fewfit.active.surrogates import Inputs
from fewfit.active.surrogates.classifier import is_classifier
from fewfit.active.surrogates.resolution import ModelLike, resolve_surrogates, validate_model_tasks
from fewfit.active.targets import TASKS, GoalsByTarget, resolve_targets
from fewfit.active.transfer import attach_sources
from fewfit.observations import GoalLike, ObservationArray, Range
from fewfit.preprocessing import Encoder, TableLike, to_table

type Values = TableLike | Mapping[Hashable, Any]
type Oracle = Values | Callable[[Any], Any]

CLASS_INITIAL_SIZE = 5


def get_default_initial_size(d: int) -> int:
    """K0: the paper's d up to its widest data set (19 features), and 10 above, to suit a small budget."""
    return d if d <= 19 else 10


class ActiveLearner:
    """Chooses which rows of a pool to measure, and predicts the others.

    Methods that return one value per row return an array, or a Series if the rows have an index. With named
    targets they return a DataFrame with one column per target, and scalar results become a Series.

    Parameters
    ----------
    X : DataFrame or array of shape (N, d)
        The pool. It may contain text, dates and missing values. A row's id is its index label, or its
        position in an array.
    strategy : str, Strategy or callable, default="auto"
        "auto", "random", "qbc", "emcm", "gsx", "gsy", "igs", "rd_igs", "lcmd", "irdm", "fw_igs", "bait", a
        pool strategy of scikit-activeml, or a function that takes a `Pool` and returns one score per row.
        Classes also have "margin" and "entropy", but not "emcm", "rd_igs", "fw_igs" or "bait".
    model : "ridge", "auto", Surrogate, regressor or classifier, optional
        By default the paper's ridge, or the Gaussian process ("auto") if the strategy is "auto". A
        `fewfit.active.surrogates.Surrogate` both predicts and drives `strategy="auto"`. With ridge and no
        goal, that strategy minimises the ridge model's error; with any other object that has `fit` and
        `predict`, it queries with the Gaussian process. A model receives the encoded features, but a Pipeline
        that starts with a ColumnTransformer gets the raw table.
    scale : bool, default=True
        Whether to z-score the encoded features.
    random_state : int, Generator or None, default=0
        The seed; None draws a new one.
    n_initial : int, optional
        K0, the number of labels before a strategy uses the model. By default the number of encoded
        features, or 10 if there are more than 19; 5 for classification.
    goal : "max", "min", number, (low, high), (objective, low, high) or dict of those, optional
        Makes "auto" do Bayesian optimisation. A number is a value to reach, and a range has None for an open
        end. ("max", 1.2, None) is an objective with a threshold. A dict is keyed by target name, and a range
        in it is a constraint. A target that is a column of X, such as a cost, is read from X, not modelled.
    targets : list of names, optional
        The names of the targets to model.
    bounds : (low, high) or dict of those, optional
        The possible range of a target, with None for an open end.
    task : "regression", "classification" or dict of those, optional
        By default "classification" if `model` is a classifier. A class target takes labels of any type, its
        default model is `AutoClassifier`, and its goal is a class, which acts as a constraint.
    sources : list or dict of (X, y), optional
        Labelled tables of related tasks, which inform the model from the first query. Columns match by name;
        units, levels and other columns may differ. K0 then defaults to 0, or to 1 for a custom strategy.

    Examples
    --------
    >>> learner = ActiveLearner([0, 1, 2, 3, 14], strategy="gsx")
    >>> learner.ask(3)
    [3, 4, 0]
    >>> learner.tell([3, 4, 0], [6.0, 28.0, 0.0])
    >>> learner.predict().round()
    array([ 0.,  2.,  4.,  6., 28.])
    """

    def __init__(
        self,
        X: TableLike,
        strategy: StrategyLike = "auto",
        model: ModelLike | None = None,
        scale: bool = True,
        random_state: RandomState = 0,
        n_initial: int | None = None,
        *,
        goal: GoalLike | GoalsByTarget | None = None,
        targets: Iterable[Hashable] | None = None,
        bounds: Range | Mapping[Hashable, Range] | None = None,
        task: str | Mapping[Hashable, str] | None = None,
        sources: SourcesLike | None = None,
    ) -> None:
        table, seed = to_table(X), to_seed(random_state)
        self._targets = resolve_targets(table, goal, targets, bounds, task or TASKS[is_classifier(model)])
        tasks = self._targets.tasks
        self.strategy = resolve_strategy(strategy, bool(self._targets.goals), tasks)
        if model is None:
            model = "auto" if "classification" in tasks else self.strategy.model
        self._strategy_name = get_strategy_name(strategy)
        self._ids = RowIds(len(table), X.index if isinstance(X, pd.DataFrame | pd.Series) else None)
        self.encoder = Encoder(scale)
        encoded = self.encoder.fit_transform(table)
        encoded.flags.writeable = False
        surrogates = resolve_surrogates(model, encoded, seed)
        validate_model_tasks(model, tasks)
        inputs = self.encoder.align_columns(table).copy() if surrogates.uses_raw_table else encoded
        self._sources = fit_sources(sources or [], table, self.encoder, encoded, self._targets.modelled)
        if self._sources:
            surrogates = attach_sources(surrogates, self._sources, self.encoder)
        if n_initial is None and surrogates.informed_targets.issuperset(self._targets.names):
            n_initial = 0 if isinstance(strategy, str) else 1  # a custom strategy may require `pool.y`
        elif n_initial is None:
            n_initial = (
                get_default_initial_size(encoded.shape[1]) if "regression" in tasks else CLASS_INITIAL_SIZE
            )
        else:
            n_initial = validate_integer("n_initial", n_initial, 1)
        self.pool = Pool(encoded, inputs, surrogates, self._targets, n_initial, seed)

    def __repr__(self) -> str:
        pool = self.pool
        return (
            f"<ActiveLearner {self._strategy_name}: {len(pool.X):,} rows, {len(pool.labelled):,} measured, "
            f"{len(pool.pending):,} pending, {len(pool.skipped):,} skipped>"
        )

    @property
    def labelled(self) -> list[Any]:
        """The ids of the measured rows, in the order of recording."""
        return self._ids.to_ids(self.pool.labelled)

    @property
    def pending(self) -> list[Any]:
        """The ids of the rows that were queried and are not yet measured."""
        return self._ids.to_ids(list(self.pool.pending))

    @property
    def skipped(self) -> list[Any]:
        """The ids of the failed rows, which are never queried."""
        return self._ids.to_ids(list(self.pool.skipped))

    @property
    def scores(self) -> FloatArray | pd.Series:
        """Each row's current score, or NaN if it is unavailable. The next query has the highest."""
        pool = self.pool
        scores = self.strategy.score(pool) if pool.n_available and self.strategy.active(pool) else None
        if scores is None or not select_argmax(scores, pool.available):
            scores = GSx().score(pool)
        return self._wrap_with_index(np.where(pool.available, scores, np.nan), None, "score")

    @property
    def suspects(self) -> list[Hashable]:
        """The ids of the rows with an outlier: an observation that is implausible given the others."""
        fits = [fit for fit in self.pool.fits if len(fit.rows)]
        rows = [row for fit in fits for row in fit.rows[fit.posterior.outlier_indices]]
        return self._ids.to_ids(list(dict.fromkeys(rows)))

    @property
    def source_weights(self) -> pd.Series | pd.DataFrame:
        """How far each source is trusted now, from -1 to 1. Named targets have a column each."""
        weights = {}
        for fit in self.pool.fits:
            names = [name for name, models in self._sources.items() if fit.name in models]
            values = fit.acquisition_posterior.source_weights if names else []  # type: ignore[attr-defined]
            weights[fit.name] = pd.Series(values, names, float, "weight").reindex(list(self._sources))
        return pd.DataFrame(weights) if self._targets.is_named else weights[None]

    def ask(self, n: int = 1, shared: Hashable | Iterable[Hashable] | None = None) -> list[Any]:
        """Return the ids of the next rows to measure, and mark them as pending.

        Parameters
        ----------
        n : int, default=1
            The batch size. Fewer ids are returned if fewer rows are available.
        shared : column name or list of column names, optional
            Columns of X in which all rows of the batch are equal, such as a plate's temperature. The level is
            that whose `n` best rows have the highest total score. If no level has `n` rows left, the batch is
            as large as the largest level.
        """
        rows: list[int] = []
        pool, columns = self.pool, resolve_shared_columns(self.encoder, shared)
        n, restriction = min(validate_integer("n", n, 0), pool.n_available), None
        if columns and n:
            mask, n = select_shared_level(pool, columns, np.asarray(self.scores), n)
            restriction = pool.restrict_available(mask)
        try:
            with restriction or nullcontext():
                while len(rows) < n:
                    rows += self._query_rows(n - len(rows))
        except BaseException:
            self.pool.release_rows(rows)
            raise
        return self._ids.to_ids(rows)

    def tell(self, ids: IdsLike, values: Values, replicate: bool = False) -> None:
        """Record observations of any rows, queried or not. If one is invalid, none is recorded.

        Parameters
        ----------
        ids : id or list of ids
            The measured rows.
        values : value, list, Series, or DataFrame with one column per target
            Each value is a number, an `Observation`, or censored text such as "<1" or ">500", or a class.
            With several targets, a missing value is unobserved and can be recorded later.
        replicate : bool, default=False
            Whether to add the values to the rows' observations. By default they replace them.
        """
        rows = self._ids.to_rows(ids)
        observations = self._parse_values(self._ids.align_to_rows(values, rows), rows)
        if (is_missing := np.isnan([array.values for array in observations]).all(axis=0)).any():
            raise ValueError(
                f"The value for id {self._ids.to_ids(rows)[is_missing.argmax()]!r} is missing, so nothing "
                "was recorded. Use skip for a row that cannot be measured."
            )
        self._record_observations(rows, observations, range(len(rows)), replicate)

    def skip(self, ids: IdsLike) -> None:
        """Record that rows failed. They are never queried again, and "auto" learns to avoid similar rows.

        Parameters
        ----------
        ids : id or list of ids
            Unmeasured rows.
        """
        self.pool.mark_skipped(self._to_unmeasured_rows(ids))

    def hold(self, ids: IdsLike) -> None:
        """Mark rows as pending, as if `ask` had returned them.

        Parameters
        ----------
        ids : id or list of ids
            Unmeasured rows.
        """
        rows = self._to_unmeasured_rows(ids)
        self.pool.release_rows([row for row in rows if row in self.pool.skipped])
        self.pool.mark_pending([row for row in rows if self.pool.available[row]])

    def release(self, ids: IdsLike) -> None:
        """Undo `ask`, `hold`, `tell` or `skip`, so that the rows are available again.

        Parameters
        ----------
        ids : id or list of ids
            Rows in any state.
        """
        self.pool.release_rows(self._ids.to_rows(ids))

    def run(self, oracle: Oracle, budget: int) -> list[Any]:
        """Ask and tell one row at a time, pending rows first, and return the ids of all measured rows.

        Parameters
        ----------
        oracle : Series, array, DataFrame, dict or function of an id
            The target values. A row whose value is NaN or None has failed, and is skipped.
        budget : int
            The total number of measured rows to reach, including those measured earlier.
        """
        for _ in self._iter_steps(oracle, budget, allow_batches=self.strategy.passive):
            pass
        return self.labelled

    def steps(self, oracle: Oracle, budget: int) -> Iterator[int]:
        """Do the same as `run`, and yield the number of measured rows after each measurement.

        Parameters
        ----------
        oracle, budget
            As in `run`.
        """
        return self._iter_steps(oracle, budget, allow_batches=False)

    def predict(self, X: TableLike | None = None, return_std: bool = False) -> Any:
        """Return the prediction of each row.

        Parameters
        ----------
        X : DataFrame or array, optional
            New rows, with the pool's columns. By default the pool, where a measured row has its observed
            value. If its only observation is censored, it has the prediction clipped at the limit.
        return_std : bool, default=False
            Whether to return (mean, std), where std is the standard deviation of a new observation around
            the mean, or 0 for a measured row.
        """
        fits, inputs = self.pool.fits, self._to_inputs(X)
        means = [fit.predictions if X is None else fit.posterior.predict_mean(inputs) for fit in fits]
        mean = self._format_predictions(means, X, "prediction")
        if not return_std:
            return mean
        if X is None:
            stds = [np.where(np.isnan(fit.column.values), fit.std, 0) for fit in fits]
        else:
            stds = [fit.posterior.predict_std(inputs) for fit in fits]
        stds += [np.zeros(len(inputs)) for _ in self._targets.known]
        return mean, self._format_columns(stds, X, "std")

    def predict_proba(self, X: TableLike | None = None, target: Hashable = None) -> pd.DataFrame:
        """Return each row's class probabilities, with one column per observed class in sorted order.

        Parameters
        ----------
        X : DataFrame or array, optional
            New rows. By default the pool, where a measured row has 1 for its label.
        target : name, optional
            Required if there are several class targets.
        """
        fit = self.pool.get_class_fit(target)
        codes, probabilities = fit.posterior.codes, fit.posterior.predict_proba(self._to_inputs(X))
        if X is None:
            probabilities[fit.rows] = fit.column.values[fit.rows, None] == codes
        return pd.DataFrame(probabilities, self._get_index(X), fit.column.target.decode(codes))

    def predict_interval(self, X: TableLike | None = None, level: float = 0.9) -> tuple[Any, Any]:
        """Return (low, high), the prediction interval for a new observation of each row.

        Parameters
        ----------
        X : DataFrame or array, optional
            New rows. By default the pool, where both ends of a measured row are set as in `predict`.
        level : float, default=0.9
            The probability of the interval.
        """
        fits, inputs = self.pool.fits, self._to_inputs(X)
        marginals = [fit.marginals if X is None else fit.posterior.predict_marginals(inputs) for fit in fits]
        lows, highs = zip(*(marginal.compute_interval(level) for marginal in marginals), strict=True)
        return self._format_predictions(lows, X, "low"), self._format_predictions(highs, X, "high")

    def predict_failure(self, X: TableLike | None = None) -> FloatArray | pd.Series:
        """Return each row's probability of failure, as learnt from the skipped rows.

        Parameters
        ----------
        X : DataFrame or array, optional
            New rows. By default the pool, where a skipped row has 1 and a measured row 0.
        """
        pool = self.pool
        encoded = pool.X if X is None else self.encoder.transform(X)
        probabilities = pool.failure_model.predict_probability(encoded)
        if X is None:
            probabilities[list(pool.skipped)], probabilities[pool.labelled] = 1, 0
        return self._wrap_with_index(probabilities, X, "failure")

    def estimated_error(self) -> float | pd.Series:
        """Return the expected RMSE on the unmeasured rows, in the target's units and including noise.

        For a class target it is the error rate. It is NaN if no row is unmeasured, or all labels are equal.
        """
        return self._estimate_error(0)

    def forecast(self, n: int) -> float | pd.Series:
        """Return the expected `estimated_error` after further queries by variance reduction.

        It is NaN if `estimated_error` is, if no unmeasured row would remain, or for classes and 0/1.

        Parameters
        ----------
        n : int
            The number of further measurements.
        """
        n = validate_integer("n", n, 0)
        return self._estimate_error(n) * (1 if n < self.pool.unmeasured.sum() else np.nan)

    def estimated_noise(self) -> float | pd.Series:
        """Return the irreducible part of `estimated_error`, or NaN for classes and 0/1."""
        return self._estimate_error(np.inf)

    def cross_validate(self, level: float = 0.9) -> pd.DataFrame:
        """Compare each observation with its leave-one-out prediction.

        Parameters
        ----------
        level : float, default=0.9
            The probability of the intervals.

        Returns
        -------
        DataFrame
            Indexed by id, with the columns result (the target's name), measured, prediction, low, high and
            suspect (whether the observation is an outlier).
        """
        frames = []
        for fit in self.pool.fits:
            columns = diagnostics.cross_validate(fit, level)
            frames.append(pd.DataFrame({"result": fit.name, **columns}, self._ids.to_index(fit.rows)))
        return pd.concat(frames)

    def explain(self) -> Explanation:
        """Return each factor's importance and effect, and the largest interaction. See `Explanation`."""
        return explain_targets(self.pool, self.encoder)

    def best(self, n: int = 5) -> pd.DataFrame:
        """List the best measured rows, and then the unmeasured rows with the highest expected improvement.

        Measured rows are ranked by the posterior of their true values, and listed only if their observations
        meet the constraints. Unmeasured rows include pending rows, and are ranked as `strategy="auto"` scores
        them when no row is pending. After the initial design, the first is that strategy's query, unless
        every row scores 0.

        Parameters
        ----------
        n : int, default=5
            The maximum number of rows of each status. With several objectives, the whole Pareto front is
            listed.

        Returns
        -------
        DataFrame
            Indexed by id. `status` is "measured" or "promising". `prediction`, `low` and `high` are the
            estimate and 90% interval of a measured row's true value, or of a promising row's observation.
            `measured` is the mean observation, and `chance` is that of `chance_of_improving`. `suspect` marks
            an unconfirmed outlier, and `tied` the rows that cannot be told apart from the best. Named targets
            have the columns NAME, "NAME low", "NAME high" and "NAME measured".
        """
        self._require_goal()
        rows, columns = decisions.build_best_table(self.pool, validate_integer("n", n, 1))
        return pd.DataFrame(columns, self._ids.to_index(rows))

    def chance_of_improving(self, ids: IdsLike) -> pd.Series:
        """Return, by id, the probability that a row succeeds, is feasible and beats every measured row.

        True values are compared. With several objectives, the row must join the Pareto front.

        Parameters
        ----------
        ids : id or list of ids
            The rows to evaluate.
        """
        self._require_goal()
        rows = np.array(self._ids.to_rows(ids), np.intp)
        probabilities = decisions.estimate_improvement_probability(self.pool, rows)
        return pd.Series(probabilities, self._ids.to_index(rows), name="chance")

    def chance_better_remains(self) -> float:
        """Return the probability that an unmeasured row is better by a gain that matters.

        It is `assess_stopping().probability`.
        """
        return self.assess_stopping().probability

    def assess_stopping(self, min_gain: float | None = None) -> StoppingVerdict:
        """Return whether to continue, stop or replicate, and the evidence. See `StoppingVerdict`.

        Parameters
        ----------
        min_gain : float, optional
            The smallest gain that matters: in the objective's units, or as a fraction of each objective's
            scale if there are several. By default a tenth of the scale, which is the gap from the median row
            to the best, or one standard deviation of the noise if that is larger.
        """
        self._require_goal()
        return decisions.assess_stopping(self.pool, self._ids, min_gain)

    def _query_rows(self, n: int) -> list[int]:
        """Mark 1 to `n` rows as pending. GSx selects if the strategy is inactive or all its scores tie."""
        pool = self.pool
        if self.strategy.active(pool):
            rows = self.strategy.select(pool, n) or GSx().select(pool, 1)
        else:
            rows = GSx().select(pool, n)
        pool.mark_pending(rows)
        return rows

    def _iter_steps(self, oracle: Oracle, budget: int, allow_batches: bool) -> Iterator[int]:
        pool, budget = self.pool, validate_integer("budget", budget, 0)
        function = oracle.__getitem__ if isinstance(oracle, Mapping) else oracle if callable(oracle) else None
        use_batches = False
        if function is None:
            observations = self._parse_values(self._ids.align_to_pool(oracle), range(len(pool.X)))
            is_missing = np.isnan([array.values for array in observations])
            has_failed = is_missing.all(axis=0)
            # A failed row changes the later queries, so a batch requires that no value is missing.
            use_batches = allow_batches and not is_missing.any()
        while (remaining := budget - len(pool.labelled)) > 0 and (pool.pending or pool.n_available):
            if pool.pending:
                rows = [next(iter(pool.pending))]
            else:
                count = min(remaining, pool.n_available) if use_batches or not self.strategy.nested else 1
                rows = self._query_rows(count)[: None if use_batches else 1]
            if function is not None:
                observations = self._call_oracle(function, rows)
            if has_failed[rows[0]] if function is None else not observations:
                pool.mark_skipped(rows)
            else:
                self._record_observations(rows, observations, rows if function is None else [0])
                yield len(pool.labelled)

    def _call_oracle(self, oracle: Callable[[Any], Any], rows: list[int]) -> list[ObservationArray]:
        """Measure one row. The list is empty if `oracle` returns None or only missing values."""
        value = oracle(self._ids.to_ids(rows)[0])
        if value is None or (np.isscalar(value) and value != value):
            return []
        observations = self._parse_values(value, rows)
        return [] if np.isnan([array.values for array in observations]).all() else observations

    def _parse_values(self, values: Values, rows: Sequence[int]) -> list[ObservationArray]:
        """Parse each target's observations of `rows`, and validate their number and bounds."""
        observations = self._targets.parse_values(values, self.encoder.columns)
        for numbers, _, target in observations:
            if isinstance(rows, range):
                self._ids.validate_length(numbers)
            elif len(numbers) != len(rows):
                raise ValueError(f"There are {len(rows)} ids but {len(numbers)} values.")
            if len(invalid := np.flatnonzero(target.is_out_of_bounds(numbers))):
                (row_id,), (low, high) = self._ids.to_ids([rows[invalid[0]]]), target.bounds
                raise ValueError(
                    f"The value of {target.description} for id {row_id!r} is {numbers[invalid[0]]:g}, "
                    f"outside the bounds {low:g} to {high:g}, so nothing was recorded."
                )
        return observations

    def _record_observations(
        self,
        rows: list[int],
        observations: list[ObservationArray],
        indices: Sequence[int],
        replicate: bool = False,
    ) -> None:
        """Record the observations at `indices` for the corresponding `rows`, omitting missing values."""
        for column, (values, censoring, _) in zip(self.pool.columns, observations, strict=True):
            record = column.add_replicate if replicate else column.set_observation
            for row, index in zip(rows, indices, strict=True):
                if not math.isnan(value := values[index]):
                    record(row, value, censoring[index])
        self.pool.mark_measured(rows)

    def _to_unmeasured_rows(self, ids: IdsLike) -> list[int]:
        rows = self._ids.to_rows(ids)
        if measured := [row for row in rows if self.pool.is_measured(row)]:
            raise ValueError(f"The row {self._ids.to_ids(measured)[0]!r} is measured. Release it first.")
        return rows

    def _require_goal(self) -> None:
        if not self._targets.goals:
            raise ValueError('This learner has no goal. Pass one, as in ActiveLearner(X, goal="max").')
        for fit in self.pool.fits:
            fit.require_observations()

    def _estimate_error(self, query_count: float) -> float | pd.Series:
        errors = [diagnostics.estimate_pool_error(self.pool, fit, query_count) for fit in self.pool.fits]
        return pd.Series(errors, self._targets.names) if self._targets.is_named else errors[0]

    def _to_inputs(self, X: TableLike | None) -> Inputs:
        if X is None:
            return self.pool.inputs
        return (
            self.encoder.align_columns(X)
            if self.pool.surrogates.uses_raw_table
            else self.encoder.transform(X)
        )

    def _get_index(self, X: TableLike | None) -> pd.Index | None:
        return self._ids.index if X is None else X.index if isinstance(X, pd.DataFrame) else None

    def _wrap_with_index(self, values: FloatArray, X: TableLike | None, name: str) -> FloatArray | pd.Series:
        return values if (index := self._get_index(X)) is None else pd.Series(values, index, name=name)

    def _format_predictions(self, predictions: Sequence[FloatArray], X: TableLike | None, name: str) -> Any:
        """Apply the pool's observations if `X` is None, and append the targets that are columns of X."""
        if X is None:
            pairs = zip(self.pool.columns, predictions, strict=True)
            predictions = [column.apply_observations(values) for column, values in pairs]
            known = list(self._targets.known.values())
        else:
            known = [self.encoder.align_columns(X)[column].to_numpy(float) for column in self._targets.known]
        return self._format_columns([*predictions, *known], X, name)

    def _format_columns(self, columns: list[FloatArray], X: TableLike | None, name: str) -> Any:
        """Convert the columns of the modelled targets, followed by the known targets, to the return type."""
        for index, target in enumerate(self._targets.modelled):
            if target.is_class:  # a label has no standard deviation or interval
                columns[index] = (
                    target.decode(columns[index]) if name == "prediction" else columns[index] * np.nan
                )
        if not self._targets.is_named:
            return self._wrap_with_index(columns[0], X, name)
        names = [*self._targets.names, *self._targets.known]
        return pd.DataFrame(dict(zip(names, columns, strict=True)), self._get_index(X))
