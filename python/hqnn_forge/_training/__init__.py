"""Losses, optimisers and the fast loop of training."""
