"""The ways to run a circuit, and the choice between them."""
