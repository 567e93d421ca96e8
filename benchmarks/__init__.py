"""Speed and quality against the peers. `python -m benchmarks [SECTION ...]` rewrites docs/benchmarks.md."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))  # the NumPy baselines are the test oracles
