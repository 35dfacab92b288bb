"""What the benchmarks of the languages report alike."""

import statistics

from cost import in_turns, sample_microseconds
from profilers import HZ, Profd
from rig import TRUNCATED
from targets import report, spread

# Standard errors. Ten functions are compared.
NOISE_LIMIT = 3


def report_agreement(ours, theirs):
    worst = 0
    for function, _ in ours.most_common(10):
        shares = [counts[function] / counts.total() for counts in (ours, theirs)]
        mean = statistics.mean(shares)
        error = (mean * (1 - mean) * (1 / ours.total() + 1 / theirs.total())) ** 0.5
        worst = max(worst, abs(shares[0] - shares[1]) / error)
        report(f"  {function}", f"{shares[0]:.1%} / {shares[1]:.1%}")
    report("The largest difference, in standard errors", f"{worst:.1f}", NOISE_LIMIT, worst <= NOISE_LIMIT)


def report_stacks(profile, language):
    """Returns the mean number of the language's frames."""
    in_language = profile.having(r";[^[;][^;]*_\[j\]")
    n_frames = sum(stack.count("_[j]") * n for stack, n in in_language.lines.items())
    n_unnamed = sum(stack.count(f"[{language.lower()} code]") * n for stack, n in in_language.lines.items())
    whole, named = in_language.lacking(TRUNCATED).total / profile.total, 1 - n_unnamed / n_frames
    report(f"Whole stacks with {language}'s frames, of {profile.total}", f"{whole:.2%}", "99%", whole >= 0.99)
    report(f"{language}'s frames that are named", f"{named:.2%}", "99%", named >= 0.99)
    return round(n_frames / in_language.total)


def measure_time_taken(directory, depth, *gaps):
    """The share of a thread's time that samples take, at that depth."""

    def microseconds(profiler):
        return sample_microseconds(profiler.sampled.run(*gaps, depth, 3).output)

    figures = in_turns({"profd": Profd}, directory, 5, microseconds)["profd"]
    report(f"Time taken from a thread with {depth} frames, us a sample", spread(figures))
    return statistics.median(figures) * HZ / 1e6
