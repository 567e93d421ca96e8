"""Type aliases for arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type Integer = int | np.integer[Any]
type BoolArray = NDArray[np.bool_]
