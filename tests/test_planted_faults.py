"""The suite of docs/evidence.md: faults are named, and healthy models are left in peace."""

import pytest

from bench.findings.suite import FAULTS, HEALTHY


def grave_codes(findings):
    return {finding["code"] for finding in findings if finding["severity"] != "note"}


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.planted)
def test_a_planted_fault_is_named_and_its_cure_ends_the_finding(fault):
    for data_set in fault.data_sets[:2]:
        assert fault.code in grave_codes(fault.faulty.findings(data_set))
    if fault.cured:
        assert not grave_codes(fault.cured.findings(fault.data_sets[0]))


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_model_gets_no_warning(name):
    study, data_set = HEALTHY[name]
    assert not grave_codes(study.findings(data_set))
