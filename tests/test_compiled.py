import numba

from fewfit._compiled import compile_exact


def test_compile_succeeds_without_cache_directory():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # without a source file, numba has no cache directory
    double = compile_exact(namespace["double"])
    assert double(4) == 8
    assert isinstance(double, numba.core.dispatcher.Dispatcher)
