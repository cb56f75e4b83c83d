"""The rival that shows what threads gain."""

from hqnn_forge import _core


def on_one_thread(run):
    _core.set_thread_count(1)
    try:
        return run()
    finally:
        _core.set_thread_count(0)
