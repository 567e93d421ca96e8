"""A single-entry cache for state that a strategy reuses between queries."""

from collections.abc import Callable


class Cache[T]:
    """One value, which is recomputed whenever its key changes. A pickle or a copy starts empty."""

    def __init__(self) -> None:
        self._entry: tuple[object, T] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Cache, ()

    def get(self, key: object, make: Callable[[], T]) -> T:
        """Return the cached value, computing it first if `key` has changed.

        Parameters
        ----------
        key : object
            Compared with the previous key by `!=`.
        make : callable
            Computes the value, from no arguments.
        """
        if self._entry is None or self._entry[0] != key:
            self._entry = None  # frees the old value before the new one is allocated
            self._entry = key, make()
        return self._entry[1]

    def clear(self) -> None:
        """Discard the value."""
        self._entry = None
