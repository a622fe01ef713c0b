"""The files in which perf and OpenCSD's trc_pkt_lister keep a CoreSight trace."""

import struct
from pathlib import Path

from packets import BASE, FIRST_TIME, Unit

PMU = 9
TID, TIME, CPU, IDENTIFIER = 1 << 1, 1 << 2, 1 << 7, 1 << 16
TRACE_EVENT, SIDE_EVENT = 1, 2
RAW = 0x100
USER_WITH_BUILD_ID = 2 | 1 << 14
BUILD_ID_NOTE = struct.pack("<III4s", 4, 20, 3, b"GNU")


def record(kind: int, body: bytes, misc: int = 0) -> bytes:
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def text(value: str) -> bytes:
    return value.encode() + bytes(8 - len(value.encode()) % 8)


class PerfData:
    """In pipe mode. As with perf record --kcore, the side event has times even if the trace has none."""

    def __init__(self, units: list[Unit], per_thread: bool, hw_ids: bool) -> None:
        self.per_thread = per_thread
        self.fields = {TRACE_EVENT: TID | IDENTIFIER | (0 if per_thread else TIME | CPU),
                       SIDE_EVENT: TID | TIME | IDENTIFIER | (0 if per_thread else CPU)}
        self.data = b"PERFILE2" + words(16)
        for event, kind, config in (TRACE_EVENT, PMU, 0), (SIDE_EVENT, 1, 9):
            flags = 1 << 5 | 1 << 18  # exclude_kernel, sample_id_all
            attr = struct.pack("<II", kind, 128) + words(config, 1, self.fields[event], 0, flags)
            self.data += record(64, attr.ljust(128, b"\0") + words(event))
        self.data += record(80, words(6) + struct.pack("<I", 8) + text("aarch64"))
        self.data += record(79, words(0, 1, 0))
        info = words(3, 2, PMU << 32 | len(units), 0)
        for cpu, unit in enumerate(units):
            values = unit.registers() | ({"TRCTRACEIDR": 0x10 + 2 * cpu} if hw_ids else {})
            magic = 0x5050505050505050 if unit.ete else 0x4040404040404040
            info += words(magic, cpu, len(values) + 1, *values.values(), 1)
        self.data += record(70, info)
        for cpu, unit in enumerate(units if hw_ids else []):
            hw_id = 1 << 56 | 7 << 8 | unit.trace_id
            self.data += record(21, words(hw_id) + self.origin(TRACE_EVENT, 1, 1, cpu))

    def origin(self, event: int, tid: int, time: int, cpu: int) -> bytes:
        values = {TID: tid << 32 | tid, TIME: time, CPU: cpu, IDENTIFIER: event}
        return words(*(value for field, value in values.items() if self.fields[event] & field))

    def map(self, program: Path, tid: int, time: int, cpu: int) -> None:
        ids, origin = struct.pack("<II", tid, tid), self.origin(SIDE_EVENT, tid, time, cpu)
        self.data += record(3, ids + text(program.name) + origin)
        build_id = program.read_bytes().split(BUILD_ID_NOTE)[1][:20]
        what = struct.pack("<I20sII", len(build_id), build_id, 5, 2) + text(str(program))
        self.data += record(10, ids + words(BASE, 0x1000, 0) + what + origin, misc=USER_WITH_BUILD_ID)
        if not self.per_thread:
            self.data += record(15, words(0) + origin)

    def exec(self, tid: int, time: int) -> None:
        body = struct.pack("<II", tid, tid) + text("successor") + self.origin(SIDE_EVENT, tid, time, 0)
        self.data += record(3, body, misc=1 << 13)

    def trace(self, data: bytes, raw: bool, tid: int, cpu: int) -> None:
        origin = self.origin(TRACE_EVENT, tid, 2 * FIRST_TIME, cpu)
        self.data += record(11, words(0, len(data), RAW * raw) + origin)
        data += bytes(-len(data) % 8)
        owner = (tid, -1) if self.per_thread else (-1, cpu)
        self.data += record(71, words(len(data), 0, 0) + struct.pack("<IiiI", 0, *owner, 0)) + data


def write_for_lister(folder: Path, unit: Unit, program: Path, framed: bytes) -> None:
    folder.mkdir()
    (folder / "program").write_bytes(program.read_bytes())
    (folder / "trace.bin").write_bytes(framed)
    registers = {f"TRCIDR{number}": 0 for number in range(9, 14)} | unit.registers()
    sections: dict[str, dict[str, dict[str, str]]] = {
        "snapshot": {"snapshot": {"version": "1.0"}, "trace": {"metadata": "trace.ini"},
                     "device_list": {"device0": "core.ini", "device1": "unit.ini"}},
        "core": {"device": {"name": "core", "class": "core", "type": "Cortex-A53"}, "regs": {},
                 "dump": {"file": "program", "address": hex(BASE)}},
        "unit": {"device": {"name": "unit", "class": "trace_source", "type": "ETE" if unit.ete else "ETM4"},
                 "regs": {name: hex(value) for name, value in registers.items()}},
        "trace": {"trace_buffers": {"buffers": "buffer0"},
                  "buffer0": {"name": "sink", "file": "trace.bin", "format": "coresight"},
                  "source_buffers": {"unit": "sink"}, "core_trace_sources": {"core": "unit"}},
    }
    for name, content in sections.items():
        lines = [f"[{title}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())
                 for title, keys in content.items()]
        (folder / f"{name}.ini").write_text("\n".join(lines))
