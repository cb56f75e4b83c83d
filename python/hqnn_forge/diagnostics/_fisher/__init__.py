"""The Fisher information of a whole model."""
