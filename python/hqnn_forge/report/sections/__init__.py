"""One module for each section of a report: its measure, findings, tables, picture and figures."""

from . import (
    circuit,
    effective_dimension,
    entangling_capability,
    expressibility,
    fisher_information,
    frame_potential,
    gradient_variance,
    input_range,
    loss_gradient,
    quantum_fisher,
    separation,
    symmetry,
    training,
    usage,
)

SECTIONS = (
    circuit.SECTION,
    usage.SECTION,
    input_range.SECTION,
    gradient_variance.SECTION,
    loss_gradient.SECTION,
    fisher_information.SECTION,
    quantum_fisher.SECTION,
    effective_dimension.SECTION,
    expressibility.SECTION,
    frame_potential.SECTION,
    entangling_capability.SECTION,
    separation.SECTION,
    symmetry.SECTION,
    training.SECTION,
)
