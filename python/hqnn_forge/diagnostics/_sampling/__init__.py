"""Random weights, inputs and states."""
