"""The tables and the protocol of active classification. Both halves were fixed before any tuning."""

from functools import cache

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks.classification_tables import Table, load_table

BATCH_SIZE = 5
LABEL_COUNTS = range(BATCH_SIZE, 81, BATCH_SIZE)
MAX_ROWS = 1000  # of the pool, and of the test set
MIN_CLASS_SIZE = 4

PEER_CONFIGURATIONS = {
    "margin_logistic": ("margin", "logistic"),
    "margin_forest": ("margin", "forest"),
    "badge_logistic": ("Badge", "logistic"),
    "typiclust_logistic": ("TypiClust", "logistic"),
}
DEVELOPMENT = [
    Table("palmerpenguins/penguins", "species"),
    Table("MASS/fgl", "type"),
    Table("dslabs/brca", "y"),
    Table("carData/BEPS", "vote"),
    Table("ggplot2/mpg", "class", drop="model"),
    Table("modeldata/hpc_data", "class"),
    Table("modeldata/leaf_id_flavia", "species", drop="apex base shape"),
    Table("modeldata/cells", "class", drop="case"),
    Table("modeldata/mlc_churn", "churn"),
    Table("ISLR/Default", "default"),
    Table("binary/spambase", "target"),
    Table("binary/magic", "target"),
]
HELD_OUT = [
    Table("Stat2Data/Hawks", "Species", drop="CaptureTime ReleaseTime BandNumber"),
    Table("DAAG/ais", "sport"),
    Table("MASS/biopsy", "class", drop="ID"),
    Table("ISLR/Auto", "origin", drop="name"),
    Table("dslabs/olive", "area", drop="region"),
    Table("modeldata/hotel_rates", "market_segment", drop="arrival_date agent company country"),
    Table("ggplot2/midwest", "state", drop="PID county"),
    Table("ISLR/College", "Private"),
    Table("ISLR/OJ", "Purchase"),
    Table("openintro/email", "spam", drop="time"),
    Table("binary/htru2", "target"),
    Table("binary/adult", "target"),
]
TABLES = DEVELOPMENT + HELD_OUT


@cache
def make_split(table: Table, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the encoded pool and test set, and their classes: a stratified 60/40 split of capped size."""
    from fewfit.preprocessing import Encoder

    X, y = load_table(table, MIN_CLASS_SIZE)
    sizes = {"train_size": min(int(0.6 * len(y)), MAX_ROWS), "test_size": min(int(0.4 * len(y)), MAX_ROWS)}
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=seed, **sizes)
    encoder = Encoder()
    return encoder.fit_transform(X), encoder.transform(X_test), y, y_test
