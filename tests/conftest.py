import pytest
import torch
from hypothesis import settings

from hqnn_forge import _core

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.manual_seed(0)  # for the models that are built while tests are collected


@pytest.fixture(autouse=True)
def seeded_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="module", params=_core.usable_instruction_sets())
def isa(request):
    """Runs a test once under each instruction set that this CPU has."""
    before = _core.instruction_set()
    _core.set_instruction_set(request.param)
    yield request.param
    _core.set_instruction_set(before)
