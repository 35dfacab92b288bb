"""Prints figures, and remembers the targets that they missed."""

missed = []


def report(label, value, target=None, met=True):
    print(f"  {label:<58}{value:>22}" + (f"   target {target}: {'met' if met else 'MISSED'}" if target else ""))
    if not met:
        missed.append(label)
