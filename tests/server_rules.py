"""What Parca and Pyroscope ask of a pprof profile. Each function takes its plain bytes and lists what it breaks.

Parca's rules are those of pkg/normalizer/validate.go, and Pyroscope's those of pkg/validation/validate.go with the
defaults in limits.go. The two messages that `push` acts on have Pyroscope's words."""

import re
import time

from pprof import fields, first, varints

BYTES_MAX, SAMPLES_MAX, DEPTH_MAX, STRING_MAX = 4 * 2**20, 16000, 1000, 65535
LABELS_MAX, SAMPLE_LABELS_MAX, LABEL_NAME_MAX, LABEL_VALUE_MAX, SERIES_MAX = 30, 100, 1024, 2048, 5000
BYTES_A_SECOND, BURST = 4 * 2**20, 2 * 2**20
LABELS_ADDED = 10


class Tables:
    def __init__(self, data):
        self.profile = profile = fields(data)
        self.strings = profile[6]
        self.types, self.samples, self.mappings, self.locations, self.functions, self.period_types = (
            [fields(entry) for entry in profile[number]] for number in (1, 2, 3, 4, 5, 11)
        )
        self.stacks = [list(varints(b"".join(sample[1]))) for sample in self.samples]
        self.values = [list(varints(b"".join(sample[2]))) for sample in self.samples]
        self.labels = [[fields(label) for label in sample[3]] for sample in self.samples]

    def text(self, entry, number):
        return self.strings[first(entry, number)].decode(errors="replace")

    def common_rules(self):
        labels = [label for of_sample in self.labels for label in of_sample]
        named = (self.types, 1, 2), (self.period_types, 1, 2), (self.mappings, 5, 6), (self.functions, 2, 3, 4)
        indexes = [first(entry, n) for table, *numbers in (*named, (labels, 1, 2)) for entry in table for n in numbers]
        return {
            "has no empty first string": self.strings[:1] == [b""],
            "has a string index out of range": all(index < len(self.strings) for index in indexes),
            "has no sample types": self.types,
            "has a sample without a value for each type": all(len(values) == len(self.types) for values in self.values),
            "has a string that is not UTF-8": all(
                text.decode(errors="ignore").encode() == text for text in self.strings
            ),
        }


def broken(rules):
    return [fault for fault, holds in rules.items() if not holds]


def parca_faults(data):
    tables = Tables(data)
    lines = [fields(line) for location in tables.locations for line in location[4]]
    rules = tables.common_rules()
    for name in "mappings", "functions", "locations":
        ids = [first(entry, 1) for entry in getattr(tables, name)]
        rules[f"has {name} whose ids are not 1, 2, 3..."] = ids == list(range(1, len(ids) + 1))
    return broken(
        rules
        | {
            "refers to a missing mapping": all(first(place, 2) <= len(tables.mappings) for place in tables.locations),
            "refers to a missing function": all(first(line, 1) <= len(tables.functions) for line in lines),
            "refers to a missing location": all(0 < n <= len(tables.locations) for ids in tables.stacks for n in ids),
            "has a label without a key": all(first(label, 1) for labels in tables.labels for label in labels),
            # A query names a profile as one PromQL name: these four, joined by colons.
            "has a type that cannot be queried": all(
                re.fullmatch(r"\w+", tables.text(kind, number), re.ASCII)
                for kind in tables.types + tables.period_types
                for number in (1, 2)
            ),
        }
    )


def pyroscope_faults(data):
    tables = Tables(data)
    return broken(
        tables.common_rules()
        | {
            "has an id of 0": all(first(entry, 1) for entry in tables.locations + tables.functions),
            "has a sample type with a -": not any("-" in tables.text(kind, 1) for kind in tables.types),
            "has too many labels on a sample": all(len(labels) <= SAMPLE_LABELS_MAX for labels in tables.labels),
        }
    )


def over_pyroscope_limits(data, series_labels, bytes_max=BYTES_MAX, samples_max=SAMPLES_MAX):
    """Those that it answers by cutting the profile silently count too."""
    tables = Tables(data)
    time_ns = first(tables.profile, 9)  # without one, it is filed under the time of its arrival
    # Each set of labels with text becomes a series.
    series = {
        frozenset((tables.text(label, 1), tables.text(label, 2)) for label in labels if first(label, 2))
        for labels in tables.labels
    }
    label_sets = [dict(labels) | series_labels for labels in series]
    return broken(
        {
            "is outside of ingestion window": time_ns == 0 or -600 < time.time() - time_ns / 1e9 < 3600,
            "exceeds the size limit": len(data) <= bytes_max,
            "exceeds the samples count limit": len(tables.samples) <= samples_max,
            "is larger than a burst, so always over the rate": len(data) <= BURST,
            "has a stack that is too deep": all(len(stack) <= DEPTH_MAX for stack in tables.stacks),
            "has a string that is too long": all(len(text) <= STRING_MAX for text in tables.strings),
            "has too many series": len(series) <= SERIES_MAX,
            "has too many labels": all(len(labels) + LABELS_ADDED <= LABELS_MAX for labels in label_sets),
            "has an invalid label": all(
                re.fullmatch(r"[a-z_]\w*", name, re.ASCII | re.IGNORECASE)
                and len(name) <= LABEL_NAME_MAX
                and len(value.encode()) <= LABEL_VALUE_MAX
                for labels in label_sets
                for name, value in labels.items()
            ),
        }
    )
