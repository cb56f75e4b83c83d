import pytest
from hypothesis import settings

from hqnn_forge import _core

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="module", params=_core.usable_instruction_sets())
def isa(request):
    """Runs a test once under each instruction set that this CPU has."""
    before = _core.instruction_set()
    _core.set_instruction_set(request.param)
    yield request.param
    _core.set_instruction_set(before)
