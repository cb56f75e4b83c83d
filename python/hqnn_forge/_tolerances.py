"""What the measures, their reports and their plots all count as zero."""

RANK_CUTOFF = 1e-10  # of a Fisher matrix's largest eigenvalue
ZERO_VARIANCE = 1e-26  # the square of a gradient's rounding error
