"""Literal transcriptions of the greedy-sampling paper in plain NumPy. They share no code with the package."""

import math

import numpy as np


def fit_ridge(X, y, penalty=0.01):
    mean = X.mean(axis=0)
    sd = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0, ddof=1) if len(X) > 1 else 1, np.inf)
    Z = (X - mean) / sd
    beta = np.linalg.solve(Z.T @ Z + penalty * np.eye(X.shape[1]), Z.T @ (y - y.mean())) / sd
    return lambda new: (new - mean) @ beta + y.mean()


def select_argmax(scores, excluded):
    """The lowest position among the top scores, and whether all rows tie."""
    scores = np.array(scores, dtype=float)
    scores[excluded] = np.nan
    top = np.nanmax(scores)
    tied = scores >= top - 1e-11 * abs(top)
    return int(tied.argmax()), tied.sum() == len(scores) - len(excluded)


def compute_greedy_scores(name, dx, f, known_y):
    """Equations 2, 4 and 11. `dx` has a row for each labelled row."""
    if name == "gsx":
        return dx.min(axis=0)
    dy = np.abs(f - known_y[:, None])
    dy[dy <= 1e-13 * np.abs(known_y).max()] = 0
    return (dy if name == "gsy" else dx * dy).min(axis=0)


def compute_committee_scores(name, X, f, members):
    if name == "qbc":
        return members.var(axis=0)
    return np.abs(members - f).mean(axis=0) * np.linalg.norm(X, axis=1)


def select(name, X, y, K, rng=None, fit=fit_ridge, watch=None):
    """One strategy's queries. `watch(queries, f)` is called at every k from K0."""
    queries, dx, K0 = [], np.empty((K, len(X))), X.shape[1] if X.shape[1] <= 19 else 10
    f = None
    for k in range(K):
        if name == "random" or (name in ("qbc", "emcm") and k < K0):
            query = k  # the pool is already shuffled
        elif k == 0:
            query = select_argmax(-np.linalg.norm(X - X.mean(axis=0), axis=1), [])[0]
        elif name in ("qbc", "emcm"):
            members = np.array([fit(X[rows], y[rows])(X) for rows in rng.choice(queries, (4, k))])
            query = select_argmax(compute_committee_scores(name, X, f, members), queries)[0]
        else:
            query, all_tie = select_argmax(
                compute_greedy_scores(name if k >= K0 else "gsx", dx[:k], f, y[queries]), queries
            )
            query = select_argmax(dx[:k].min(axis=0), queries)[0] if all_tie else query
        queries.append(query)
        if name in ("gsx", "gsy", "igs"):
            dx[k] = np.linalg.norm(X - X[query], axis=1)
        if len(queries) >= K0 and (watch or name not in ("random", "gsx")):
            f = fit(X[queries], y[queries])(X)
            if watch:
                watch(queries, f)
    return queries


def run_study(X, y, name, runs):
    """RMSE and CC by run and k, for z-scored features."""
    scores = []
    for run in range(runs):
        rng = np.random.default_rng(run)
        pool = rng.permutation(len(y))[: round(0.8 * len(y))]

        def watch(queries, f, truth=y[pool]):
            f = f.copy()
            f[queries] = truth[queries]
            scores.append((np.sqrt(np.mean((f - truth) ** 2)), np.corrcoef(f, truth)[0, 1]))

        select(name, X[pool], y[pool], min(max(math.ceil(len(y) / 5), 20), 60), rng, watch=watch)
    return np.reshape(scores, (runs, -1, 2))


def select_lcmd(X, K):
    queries = [select_argmax(-np.linalg.norm(X - X.mean(axis=0), axis=1), [])[0]]
    while len(queries) < K:
        squares = ((X[:, None] - X[queries]) ** 2).sum(axis=2)
        clusters, nearest = squares.argmin(axis=1), squares.min(axis=1)
        largest = np.argmax([nearest[clusters == m].sum() for m in range(len(queries))])
        queries.append(int(np.argmax(nearest * (clusters == largest))))
    return queries


def select_fw_igs(X, y, K):
    queries = select("gsx", X, y, X.shape[1])
    while len(queries) < K:
        model = fit_ridge(X[queries], y[queries])
        weighted = X * (model(np.eye(X.shape[1])) - model(np.zeros(X.shape[1])))
        dx = np.linalg.norm(weighted - weighted[queries, None], axis=2)
        queries.append(select_argmax(compute_greedy_scores("igs", dx, model(X), y[queries]), queries)[0])
    return queries


def select_bait(X, K):
    """Refit the posterior with each candidate, and keep the one with the lowest mean variance."""
    Z = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)])

    def compute_mean_variance(rows):
        covariance = np.linalg.inv(Z[rows].T @ Z[rows] + 0.01 * np.eye(Z.shape[1]))
        return np.mean([z @ covariance @ z for z in Z])

    queries = select("gsx", X, X[:, 0], 1)
    while len(queries) < K:
        variances = np.array([compute_mean_variance([*queries, n]) for n in range(len(X))])
        queries.append(select_argmax(-variances, queries)[0])
    return queries


def select_irdm(X, clusters):
    """`clusters` holds the rows of each k-means cluster, in the order of the updates."""

    def compute_distance(a, b):
        return np.linalg.norm(X[a] - X[b])

    design = [rows[select("gsx", X[rows], X[rows, 0], 1)[0]] for rows in clusters]
    history = []
    while design not in history[-1:] and len(history) < 10:
        history.append(design.copy())
        for c, rows in enumerate(clusters):
            D = [min(compute_distance(n, m) for m in design if m != design[c]) for n in rows]
            R = [np.mean([compute_distance(n, m) for m in rows if m != n] or [0]) for n in rows]
            design[c] = rows[select_argmax(np.subtract(D, R), [])[0]]
    return design


def compute_mne_band_power(raw, reference=("A1", "A2"), duration=3600):
    """The plain MNE recipe: filter, resample, reference, and Welch for each epoch. In dB."""
    import mne

    with mne.use_log_level("error"):
        raw = raw.copy().drop_channels("vehicle position", on_missing="ignore").load_data()
        raw.filter(1, 50).resample(250).set_eeg_reference(list(reference)).drop_channels(list(reference))
        epochs = mne.make_fixed_length_epochs(
            raw.crop(tmax=duration, include_tmax=False) if raw.times[-1] >= duration else raw,
            30,
            overlap=20,
            reject_by_annotation=False,
        )
        spectrum = epochs.compute_psd("welch", fmin=4, fmax=7.5, n_fft=500, n_overlap=250)
        return 10 * np.log10(spectrum.get_data().mean(axis=2) * 1e12)
