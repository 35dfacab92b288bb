"""Edits a perf.data file in place, into what another kernel or CPU would have made of the same run."""

import struct

COMM_RECORD, SAMPLE_RECORD, FIRST_TOOL_RECORD = 3, 9, 64
ATTR_SAMPLE_TYPE, ATTR_FLAGS, CPU_ID_FEATURE = 24, 40, 9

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

    def ip_and_chain(self, attr, sample):
        """Where the sample's address is, and the addresses in its call chain."""
        fields = self.get("Q", attr + ATTR_SAMPLE_TYPE)
        ip = sample + 8 + 8 * bool(fields & IDENTIFIER_FIELD)
        chain = ip + 8 * (fields & FIELDS_BEFORE_CHAIN).bit_count()
        entries = struct.unpack_from(f"{self.get('Q', chain)}q", self.bytes, chain + 8)
        return ip, [entry % 2**64 for entry in entries if not -4096 < entry < 0]

    def set_cpu_id(self, text):
        table = self.get("Q", 40) + self.get("Q", 48)
        n_before = (self.get("Q", 72) & (1 << CPU_ID_FEATURE) - 1).bit_count()
        section = self.get("Q", table + 16 * n_before)
        self.set(f"{self.get('I', section)}s", section + 4, text.encode())
