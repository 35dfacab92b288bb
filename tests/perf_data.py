"""Reads a perf.data file, or edits it in place into what another kernel or CPU would have made of the same run."""

import struct

COMM_RECORD, FORK_RECORD, SAMPLE_RECORD, MMAP2_RECORD, FIRST_TOOL_RECORD = 3, 7, 9, 10, 64
ATTR_SAMPLE_TYPE, ATTR_FLAGS, ATTR_USER_REGISTERS, CPU_ID_FEATURE = 24, 40, 80, 9

# IP, TID, TIME, ADDR, ID, CPU, PERIOD and STREAM_ID take a word each.
IDENTIFIER_FIELD, FIELDS_BEFORE_CHAIN = 1 << 16, 0b11_1100_1111


class PerfData:
    def __init__(self, path):
        self.path, self.bytes = path, bytearray(path.read_bytes())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.path.write_bytes(self.bytes)

    def get(self, layout, offset):
        return struct.unpack_from(layout, self.bytes, offset)[0]

    def set(self, layout, offset, *values):
        struct.pack_into(layout, self.bytes, offset, *values)

    def attrs(self):
        """The offset of each event's attributes."""
        entry_size, start, size = struct.unpack_from("3Q", self.bytes, 16)
        return range(start, start + size, entry_size)

    def records(self):
        """(offset, type, misc, size) of each."""
        offset, size = struct.unpack_from("2Q", self.bytes, 40)
        end = offset + size
        while offset < end:
            kind, misc, size = struct.unpack_from("IHH", self.bytes, offset)
            yield offset, kind, misc, size
            offset += size

    def time_offset(self, offset, kind, size):
        """Where a kernel record's time is, in a recording of one event and one command."""
        return offset + 24 if kind == SAMPLE_RECORD else offset + size - 8

    def records_by_time(self):
        """The kernel's records. The file has them in a run from each CPU in turn."""
        records = (record for record in self.records() if record[1] < FIRST_TOOL_RECORD)
        return sorted(records, key=lambda record: self.get("Q", self.time_offset(record[0], record[1], record[3])))

    def ip_and_chain_offsets(self, attr, sample):
        fields = self.get("Q", attr + ATTR_SAMPLE_TYPE)
        ip = sample + 8 + 8 * bool(fields & IDENTIFIER_FIELD)
        return ip, ip + 8 * (fields & FIELDS_BEFORE_CHAIN).bit_count()

    def user_state(self, attr, sample):
        """{perf's number of a register: its value}, and the bytes from the stack pointer up."""
        _, chain = self.ip_and_chain_offsets(attr, sample)
        abi = chain + 8 + 8 * self.get("Q", chain)
        mask = self.get("Q", attr + ATTR_USER_REGISTERS) if self.get("Q", abi) else 0
        numbers = [number for number in range(64) if mask >> number & 1]
        *values, room = struct.unpack_from(f"{len(numbers) + 1}Q", self.bytes, abi + 8)
        stack = abi + 16 + 8 * len(numbers)
        n_copied = self.get("Q", stack + room) if room else 0
        return dict(zip(numbers, values)), self.bytes[stack : stack + n_copied]

    def ip_and_chain(self, attr, sample):
        """Where the sample's address is, and the addresses in its call chain."""
        ip, chain = self.ip_and_chain_offsets(attr, sample)
        entries = struct.unpack_from(f"{self.get('Q', chain)}q", self.bytes, chain + 8)
        return ip, [entry % 2**64 for entry in entries if not -4096 < entry < 0]

    def set_cpu_id(self, text):
        table = self.get("Q", 40) + self.get("Q", 48)
        n_before = (self.get("Q", 72) & (1 << CPU_ID_FEATURE) - 1).bit_count()
        section = self.get("Q", table + 16 * n_before)
        self.set(f"{self.get('I', section)}s", section + 4, text.encode())
