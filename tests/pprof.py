"""Reads pprof straight off the wire."""

import collections
import subprocess

Frame = collections.namedtuple("Frame", "image address name lines")
Sample = collections.namedtuple("Sample", "tid frames count")


def varints(data):
    stream = iter(data)
    while (value := take_varint(stream)) is not None:
        yield value


def take_varint(stream):
    value = 0
    for index, byte in enumerate(stream):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value
    return None


def fields(data):
    """{field number: [values]}"""
    message, stream = collections.defaultdict(list), iter(data)
    while key := take_varint(stream):
        value = take_varint(stream)
        message[key >> 3].append(bytes(next(stream) for _ in range(value)) if key & 7 == 2 else value)
    return message


def first(message, number):
    return (message[number] or [0])[0]


def samples(socket):
    profile = fields(subprocess.check_output(["curl", "-sf", "--unix-socket", socket, "http://profd/v1/profile"]))
    strings = [string.decode() for string in profile[6]]
    images = {first(mapping, 1): strings[first(mapping, 5)] for mapping in map(fields, profile[3])}
    names = {first(function, 1): strings[first(function, 2)] for function in map(fields, profile[5])}
    frames = {
        first(place, 1): Frame(
            images.get(first(place, 2), ""),
            first(place, 3),
            names[first(fields(place[4][-1]), 1)],
            tuple(first(fields(line), 2) for line in place[4]),
        )
        for place in map(fields, profile[4])
    }
    for sample in map(fields, profile[2]):
        labels = {strings[first(label, 1)]: first(label, 3) for label in map(fields, sample[3])}
        yield Sample(labels.get("tid"), [frames[place] for place in varints(sample[1][0])], next(varints(sample[2][0])))


class Whole:
    """Any pprof profile. `samples` has (function names from the outermost, values, labels)."""

    def __init__(self, data):
        profile = fields(data)
        self.strings = strings = [string.decode() for string in profile[6]]
        names = {first(function, 1): strings[first(function, 2)] for function in map(fields, profile[5])}
        places = {
            first(place, 1): [names[first(fields(line), 1)] for line in place[4]] for place in map(fields, profile[4])
        }
        self.types = [f"{strings[first(kind, 1)]}/{strings[first(kind, 2)]}" for kind in map(fields, profile[1])]
        self.time_ns, self.duration_ns = first(profile, 9), first(profile, 10)
        self.samples = [
            (
                tuple(name for place in varints(sample[1][0]) for name in places[place])[::-1],
                list(varints(sample[2][0])),
                {strings[first(tag, 1)]: first(tag, 3) or strings[first(tag, 2)] for tag in map(fields, sample[3])},
            )
            for sample in map(fields, profile[2])
        ]
        self.total = sum(values[0] for _, values, _ in self.samples)
