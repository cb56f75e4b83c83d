"""Standard errors that keep their meaning where a few draws make up most of a mean."""

import math

PLAIN_SHARE, LARGEST_SHARE = 0.15, 0.25


def widening(share: float) -> float:
    """The factor for an error that is this share of its mean, which is one of positive values.

    A sample that has missed the rare large values has too low a mean and too low an error. The
    factor keeps about 95% of such means within two errors, on products of up to 16 squared cosines.
    """
    return 1 + 7.5 * max(min(share, LARGEST_SHARE) - PLAIN_SHARE, 0)


def honest_error(mean: float, error: float) -> float:
    """The error of a mean of positive values, or NaN where the sample cannot tell it."""
    if not error > 0:
        return error
    return error * widening(error / mean) if error <= LARGEST_SHARE * mean else math.nan
