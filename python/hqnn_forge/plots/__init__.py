"""Plots on Matplotlib figures of their own, or on given axes. Nothing here uses pyplot."""
