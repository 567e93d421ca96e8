"""Transient progress bars, drawn only on a terminal or in a notebook."""

import os
import sys
from typing import Any

from tqdm import tqdm
lazy from IPython.display import DisplayHandle


class _NotebookStream:
    """Shows the last line written in one display output. Using stderr would leave an empty red box."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._output, self._is_displayed = DisplayHandle(), False

    def write(self, text: str) -> None:
        line = text.strip()
        if line or self._is_displayed:
            show = self._output.update if self._is_displayed else self._output.display
            show({"text/plain": line} if line else {}, raw=True)
            self._is_displayed = True


def create_progress_bar(title: str, **options: Any) -> tqdm:
    """Create a tqdm bar with `options`. It appears after one second."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        options["disable"] = None  # tqdm then requires a terminal
    elif "FEWFIT_BATCH" in os.environ:  # the kernel inherits the stderr of `fewfit reproduce`
        try:  # where ipykernel redirects descriptor 2 to a pipe, fileno() is a copy of the original
            options["disable"] = not os.isatty(sys.stderr.fileno())
        except OSError:
            options["disable"] = not os.isatty(2)
    else:
        options["file"] = _NotebookStream()
    return tqdm(desc=title, delay=1, leave=False, **options)
