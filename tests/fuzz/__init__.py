"""Seeded hard inputs. `test_fuzz.py` runs a few rounds, and `make fuzz` many, under sanitizers."""
