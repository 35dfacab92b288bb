"""A third unwinder, for x86-64, to decide between profd and perf.

Both of those have libdw interpret call frame information (CFI). This one takes the tables that binutils' readelf makes
of it, and applies them to the registers and stack bytes of a recording. It never guesses: without a rule it stops.
A frame is (path, address in that file's own terms), and a caller's address is that of its call's last byte."""

import bisect
import collections
import functools
import re
import struct

from perf_data import COMM_RECORD, FORK_RECORD, MMAP2_RECORD, SAMPLE_RECORD, PerfData
from rig import run

# In the order of the kernel's enum perf_event_x86_regs, and by readelf's names.
REGISTERS = "rax rbx rcx rdx rsi rdi rbp rsp rip flags cs ss ds es fs gs r8 r9 r10 r11 r12 r13 r14 r15".split()
COMM_EXEC = 1 << 13
VDSO = "[vdso]"

Map = collections.namedtuple("Map", "start end offset path")
# `frames` has the innermost first. It is not `is_complete` if the last has no CFI, so that more may be known otherwise.
Stack = collections.namedtuple("Stack", "tid frames is_complete")


@functools.cache
def load_bias(path):
    """What turns an offset in the file's code into the address that the file itself uses."""
    offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E ", run("readelf", "-lW", path).stdout).groups()
    return int(address, 16) - int(offset, 16)


def copy_vdso(path):
    """All 64-bit processes have the same."""
    with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb", buffering=0) as memory:
        start, end = (int(text, 16) for text in re.search(r"(\w+)-(\w+) .*\[vdso\]", maps.read()).groups())
        memory.seek(start)
        path.write_bytes(memory.read(end - start))
    return path


class Tables:
    """A file's CFI. An FDE has the table of one function, and a CIE the first row that several of those share."""

    def __init__(self, path):
        self.bias, self.cies, self.fdes = load_bias(path), {}, []
        for block in run("readelf", "--debug-dump=frames-interp,no-follow-links", path).stdout.split("\n\n"):
            title, _, table = block.strip("\n").partition("\n")
            if fde := re.search(r" FDE cie=(\w+) pc=(\w+)\.\.(\w+)", title):
                self.fdes.append((int(fde[2], 16), int(fde[3], 16), table or self.cies[fde[1]]))
            elif " CIE " in title:
                self.cies[title.split()[0]] = table
        self.fdes.sort()

    def row(self, address):
        """{column: rule}, or None."""
        start, end, table = self.fdes[bisect.bisect(self.fdes, address, key=lambda fde: fde[0]) - 1]
        if not start <= address < end:
            return None
        # A value in another register is shown as "r5 (rdi)".
        columns, *rows = (line.split() for line in re.sub(r"r\d+ \((\w+)\)", r"\1", table).splitlines())
        return dict(zip(columns[1:], [row for row in rows if int(row[0], 16) <= address][-1][1:]))


def step(row, registers, word_at):
    """The caller's registers. A KeyError says that a register or a word of the stack is not in the sample."""
    base, offset = row["CFA"].split("+")
    cfa = registers[base] + int(offset)
    caller = {**registers, "rsp": cfa}
    for column, rule in row.items():
        name = "rip" if column == "ra" else column
        if rule in REGISTERS:
            caller[name] = registers[rule]
        # An epilogue's CFI still names the slots that it has popped, which lie below the stack pointer.
        elif re.fullmatch(r"c[-+]\d+", rule) and cfa + int(rule[1:]) >= registers["rsp"]:
            caller[name] = word_at(cfa + int(rule[1:]))
    return caller


class Referee:
    def __init__(self, scratch):
        vdso = copy_vdso(scratch / "vdso.so")
        self.tables = functools.cache(lambda path: Tables(vdso if path == VDSO else path))
        self.row = functools.cache(lambda path, address: self.tables(path).row(address))

    def locate(self, maps, address):
        for start, end, offset, path in reversed(maps):
            if start <= address < end:
                return path, address - start + offset + self.tables(path).bias
        return None

    def unwind(self, maps, registers, stack):
        """(frames, is_complete)"""
        frames, stack_start = [], registers["rsp"]

        def word_at(address):
            if not 0 <= address - stack_start <= len(stack) - 8:
                raise KeyError(address)
            return struct.unpack_from("Q", stack, address - stack_start)[0]

        while frame := self.locate(maps, registers["rip"] - bool(frames)):
            frames.append(frame)
            row = self.row(*frame)
            if not row or row["CFA"] == "exp":
                return frames, False
            if row["ra"] == "u":
                break
            try:
                registers = step(row, registers, word_at)
            except KeyError:
                break
        return frames, True

    def stacks(self, path):
        """The user side of each sample of a recording made with --call-graph dwarf, in the order of time."""
        data, maps = PerfData(path), collections.defaultdict(list)
        (attr,) = data.attrs()
        for offset, kind, misc, size in data.records_by_time():
            pid, second = struct.unpack_from("2I", data.bytes, offset + 8)
            if kind == FORK_RECORD:
                maps[pid] = list(maps[second])
            elif kind == COMM_RECORD and misc & COMM_EXEC:
                maps[pid] = []
            elif kind == MMAP2_RECORD:
                start, length, file_offset = struct.unpack_from("3Q", data.bytes, offset + 16)
                name = data.bytes[offset + 72 : offset + size].split(b"\0")[0].decode()
                maps[pid].append(Map(start, start + length, file_offset, name))
            elif kind == SAMPLE_RECORD:
                pid, tid = struct.unpack_from("2I", data.bytes, offset + 16)
                values, stack = data.user_state(attr, offset)
                registers = {REGISTERS[number]: value for number, value in values.items()}
                frames, is_complete = self.unwind(maps[pid], registers, stack) if registers else ([], True)
                yield Stack(tid, tuple(frames), is_complete)
