"""Control of threads between timings."""

import time

from hqnn_forge import _core


def on_one_thread(run):
    _core.set_thread_count(1)
    try:
        return run()
    finally:
        _core.set_thread_count(0)


def let_pools_sleep():
    """The idle threads of BLAS and OpenMP spin for a while, on cores that the next case needs."""
    time.sleep(0.3)
