"""What a circuit's gates show without being run."""
