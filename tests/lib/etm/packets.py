"""What an ETMv4 or ETE unit writes while a program runs in user mode, and what a sink makes of that."""

import struct
from dataclasses import dataclass

BASE = 0x400000  # where the program's file is mapped
FIRST_TIME = 1_000_000_000  # timestamps count instructions from here
SYNC_BYTES = 512
INTERRUPT_EVERY = 997
CALL, IRQ = 0x2, 0xE
BARRIER = b"\xff\xff\xff\x7f" * 4


@dataclass
class Unit:
    ete: bool
    timestamps: bool
    trace_id: int

    def registers(self) -> dict[str, int]:
        return {
            "TRCCONFIGR": (0x8080 if self.ete else 0x40) | self.timestamps << 11,
            "TRCTRACEIDR": self.trace_id,
            "TRCIDR0": 0x28000EA1,
            "TRCIDR1": 0x4100FFF0 if self.ete else 0x4100F421,
            "TRCIDR2": 0xC0001088 if self.ete else 0x20001088,
            "TRCIDR8": 0,
            "TRCAUTHSTATUS": 0xCC,
        } | ({"TRCDEVARCH": 0x47705A13} if self.ete else {})


def address(value: int) -> bytes:
    return bytes([value >> 2 & 0x7F, value >> 9 & 0x7F]) + (value >> 16).to_bytes(6, "little")


def place(unit: Unit, pc: int, tid: int) -> bytes:
    """An address with its context: EL0, 64 bits, not secure, and the thread unless that is 0."""
    if not tid:
        return b"\x85" + address(pc) + b"\x30"
    return b"\x85" + address(pc) + bytes([0x30 | (0x40 if unit.ete else 0x80)]) + struct.pack("<I", tid)


def timestamp(value: int) -> bytes:
    return b"\x02" + bytes(value >> shift & 0x7F | 0x80 for shift in range(0, 56, 7)) + bytes([value >> 56])


def exception(kind: int, resumes_at: int) -> bytes:
    return bytes([0x06, kind << 1 | 1, 0x9D]) + address(resumes_at)


def is_indirect(word: int) -> bool:
    return word >> 25 == 0b1101011


def is_direct(word: int) -> bool:
    return word >> 26 & 0x1F == 0b00101 or word >> 24 == 0x54 or word >> 26 & 0x1F == 0b01101


def encode(unit: Unit, program: bytes, path: list[int], tid: int) -> bytes:
    def sync(count: int) -> bytes:
        return bytes(11) + b"\x80\x01\x01\x00" + (timestamp(FIRST_TIME + count) if unit.timestamps else b"")

    out = bytearray(sync(0) + b"\x04" + place(unit, path[0], tid))
    synced_at = 0
    for count, (pc, following) in enumerate(zip(path, path[1:] + [path[-1] + 4]), 1):
        (word,) = struct.unpack_from("<I", program, pc - BASE)
        is_call = word & 0xFFE0001F == 0xD4000001
        is_branch = is_indirect(word) or is_direct(word)
        if is_branch:
            out += b"\xf7" if following != pc + 4 or is_indirect(word) else b"\xf6"
        if is_indirect(word):
            out += b"\x9d" + address(following)
            out += timestamp(FIRST_TIME + count) if unit.timestamps else b""
        if is_call or count % INTERRUPT_EVERY == 0:
            out += exception(CALL if is_call else IRQ, following)
            out += b"\x04" + place(unit, following, tid) if count < len(path) else b""
        elif is_branch and len(out) - synced_at > SYNC_BYTES:
            synced_at = len(out)
            out += sync(count) + place(unit, following, tid)
    return bytes(out)


def frames(streams: dict[int, bytes]) -> bytes:
    """The streams of several trace ids, taking turns of changing length."""
    tagged: list[tuple[int, int]] = []
    left = dict(streams)
    while any(left.values()):
        for trace_id, data in left.items():
            turn = 3 + len(tagged) % 38
            tagged += [(trace_id, byte) for byte in data[:turn]]
            left[trace_id] = data[turn:]
    end = len(tagged)
    tagged += [(0, 0)] * 32
    out = bytearray()
    at, current = 0, -1
    while at < end:
        frame = bytearray(16)
        for slot in range(0, 16, 2):
            (owner, byte), (next_owner, next_byte) = tagged[at:at + 2]
            if owner != current:
                frame[slot], current = owner << 1 | 1, owner
                next_byte = byte
            elif next_owner != current and slot < 14:
                frame[slot], current = next_owner << 1 | 1, next_owner
                frame[15] |= 1 << slot // 2  # the new id holds after the next byte
                next_byte = byte
            else:
                frame[slot] = byte & 0xFE
                frame[15] |= (byte & 1) << slot // 2
                at += 1
            if slot < 14:
                frame[slot + 1] = next_byte
                at += 1
        out += frame
    return bytes(out)
