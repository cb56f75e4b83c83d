"""A circuit as Pauli rotations and Clifford gates, for measures that hold no state."""
