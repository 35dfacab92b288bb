"""Prints figures, and remembers the targets that they missed."""

import statistics

missed = []


def spread(values, scale=1, digits=1):
    median, low, high = (f"{scale * pick(values):.{digits}f}" for pick in (statistics.median, min, max))
    return f"{median} ({low}-{high})"


def median_interval(values):
    """The 95% confidence interval of their median, by ranks."""
    ordered = sorted(values)
    rank = max(int(len(ordered) / 2 - 0.98 * len(ordered) ** 0.5) - 1, 0)
    return ordered[rank], ordered[-1 - rank]


def report(label, value, target=None, met=True):
    print(f"  {label:<58}{value!s:>22}" + (f"   target {target}: {'met' if met else 'MISSED'}" if target else ""))
    if not met:
        missed.append(label)
