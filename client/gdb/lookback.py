"""Runs in gdb. Connects it to `lookback gdb`, and gives it the trace's stacks: there is no memory to unwind.

The register lookback_frame holds the number of a struct tape_frame in the file `frames`.
"""
import json
import os
import struct
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

import gdb  # type: ignore
from gdb.FrameDecorator import FrameDecorator  # type: ignore
from gdb.unwinder import Unwinder, register_unwinder  # type: ignore

FOLDER = os.environ.pop("LOOKBACK_GDB_FOLDER")
REGISTER = "lookback_frame"
TAIL, INTERRUPTS, OUTERMOST = 1, 2, 4
THUNK = (1 << 32) - 1
AT_CRASH_WITH_CORE = 1 << 32
LAYOUT = struct.Struct("=QIIII")
FRAME_SIZE = 16
ABOVE_USER_MEMORY = 1 << 62

SESSION = json.loads(Path(FOLDER, "session.json").read_bytes())
FRAMES = Path(FOLDER, "frames").read_bytes()


class Call(NamedTuple):
    site: int
    parent: int
    function: int
    depth: int
    flags: int


class FrameId(NamedTuple):
    sp: Any
    pc: Any


# At a crash with a core dump, gdb unwinds the real stack for as long as it agrees with the trace.
core_numbers: Dict[int, int] = {}  # of those frames and the first other one, by their stack pointer
core_ids: Dict[int, Tuple[int, int]] = {}  # the stack address and the function by which gdb knows them
core_callers: Set[int] = set()  # the rest of that stack


def call_of(number: int) -> Call:
    return Call(*LAYOUT.unpack_from(FRAMES, number * LAYOUT.size))


def label_of(call: Call) -> str:
    return str(SESSION["functions"][call.function])


def returning_call(number: int) -> Call:
    """A tail call returns for those that jumped to it."""
    call = call_of(number)
    while call.flags & TAIL:
        call = call_of(call.parent)
    return call


def number_of(frame: Any) -> Optional[int]:
    number = int(frame.read_register(REGISTER))
    return core_numbers.get(int(frame.read_register("sp"))) if number & AT_CRASH_WITH_CORE else number


def id_of(number: int) -> Tuple[int, int]:
    """Outer frames must have higher addresses, and none that is made up may be readable."""
    call = call_of(number)
    stack = ABOVE_USER_MEMORY if number in core_callers else SESSION["stack"]
    return core_ids.get(number, (stack - FRAME_SIZE * call.depth, call.function + 1))


class TraceUnwinder(Unwinder):  # type: ignore
    def __call__(self, pending: Any) -> Any:
        try:
            register, pc = pending.read_register(REGISTER), pending.read_register("pc")
        except ValueError:
            return None
        number = number_of(pending)
        if number is None or (int(register) & AT_CRASH_WITH_CORE and number in core_ids):
            return None
        returning = returning_call(number)
        info = pending.create_unwind_info(FrameId(*(gdb.Value(part).cast(pc.type) for part in id_of(number))))
        info.add_saved_register("pc", gdb.Value(returning.site).cast(pc.type))
        caller = returning.parent if returning.site else 0
        info.add_saved_register(REGISTER, gdb.Value(caller).cast(register.type))
        return info


class Argument(NamedTuple):
    named: Any
    known: Any

    def symbol(self) -> Any:
        return self.named

    def value(self) -> Any:
        return self.known


class UnwoundFrame(FrameDecorator):  # type: ignore
    """One of gdb's own. It carries the callers that follow it, which gdb then indents."""

    def __init__(self, base: Any, call: Call) -> None:
        super().__init__(base)
        self.base, self.call = base, call
        self.callers: List[Any] = []

    def function(self) -> Any:
        return self.inferior_frame().name() or ("??" if self.call.function == THUNK else label_of(self.call))

    def frame_args(self) -> Iterator[Argument]:
        """With a filter, gdb gives up on the whole frame if memory cannot be read."""
        for argument in self.base.frame_args() or []:
            try:
                value = self.inferior_frame().read_var(argument.symbol())
                if not value.is_optimized_out:
                    value.fetch_lazy()
                    if value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
                        value.referenced_value().fetch_lazy()
            except gdb.error:
                value = gdb.newest_frame().read_register(SESSION["unavailable"])
            yield Argument(argument.symbol(), value)

    def elided(self) -> Optional[List[Any]]:
        return self.callers or None


class TracedFrame(FrameDecorator):  # type: ignore
    """A caller that gdb must not unwind to, or would look up at the wrong address."""

    def __init__(self, base: Any, name: str, pc: Optional[int] = None, place: Any = (None, None)) -> None:
        super().__init__(base)
        self.name, self.pc, self.place = name, pc, place

    def function(self) -> str:
        return self.name

    def address(self) -> Optional[int]:
        return self.pc

    def filename(self) -> Any:
        return self.place[0]

    def line(self) -> Any:
        return self.place[1]

    def frame_args(self) -> None:
        return None

    def frame_locals(self) -> None:
        return None


def caller_frames(base: Any, callee: Call, note: str) -> Iterator[TracedFrame]:
    """The caller, after the functions that are inlined where it stands."""
    inside = callee.site - (0 if callee.flags & INTERRUPTS else 1)
    line = gdb.find_pc_line(inside) if callee.site else None
    place = (line.symtab.filename, line.line) if line and line.symtab else (None, None)
    block = gdb.current_progspace().block_for_pc(inside) if place[0] else None
    functions: List[Any] = []
    while block:
        functions += [block.function] if block.function else []
        block = block.superblock
    for function in functions[:-1]:
        yield TracedFrame(base, function.print_name, None, place)
        place = (function.symtab.filename, function.line)  # of an inlined function, gdb keeps the call's
    yield TracedFrame(base, label_of(call_of(callee.parent)) + note, callee.site or None, place)


def beyond_unwinding(base: Any, call: Call) -> Iterator[TracedFrame]:
    while call.parent:
        yield from caller_frames(base, call, "")
        call = call_of(call.parent)
    if not call.flags & OUTERMOST:
        yield TracedFrame(base, "(callers unknown)")


class TraceFilter:
    """Makes `bt` what the trace shows."""

    name, priority, enabled = "lookback", 100, True

    def filter(self, frames: Iterable[Any]) -> Iterator[Any]:
        last, is_replaced = None, False
        for base in frames:
            frame = base.inferior_frame()
            if frame.type() == gdb.TAILCALL_FRAME:
                continue
            number = number_of(frame) or 0
            if last and not is_replaced:
                yield last
            if not last or not is_replaced:
                last = UnwoundFrame(base, call_of(number))
            if frame.type() == gdb.INLINE_FRAME:
                continue
            call = call_of(number)
            while call.flags & TAIL:
                last.callers += caller_frames(base, call, " (by a tail call)")
                call = call_of(call.parent)
            is_replaced = bool(call.flags & INTERRUPTS)
            if not call.site:
                last.callers += beyond_unwinding(base, call)
                break
            if is_replaced:
                last.callers += caller_frames(base, call, "")
        if last:
            yield last


def learn_core_frames() -> None:
    frame, numbers = gdb.newest_frame(), {}
    number = int(frame.read_register(REGISTER)) & ~AT_CRASH_WITH_CORE
    while True:
        while frame.type() == gdb.INLINE_FRAME:
            frame = frame.older()
        numbers[int(frame.read_register("sp"))] = number
        older, function, call = frame.older(), frame.function(), returning_call(number)
        while older and older.type() == gdb.TAILCALL_FRAME:
            older = older.older()
        if not older or older.pc() != call.site:
            break
        start = int(function.value().address) if function else call_of(number).function + 1
        core_ids[number] = (int(older.read_register("sp")), start)
        frame, number = older, call.parent
    core_numbers.update(numbers)
    while number not in core_callers:
        core_callers.add(number)
        number = call_of(number).parent
    gdb.invalidate_cached_frames()


def pass_over(what: str) -> None:
    """Holds until the next stop."""
    connection = gdb.selected_inferior().connection
    if isinstance(connection, gdb.RemoteTargetConnection):
        connection.send_packet(f"QLookbackPass:{what}")


def start() -> None:
    confirms = gdb.parameter("confirm")
    settings = ["confirm off", "osabi none", "displaced-stepping off", "print finish off",
                "backtrace past-main on", "trust-readonly-sections off", "print entry-values no",
                "remote set-register-packet on"]
    for setting in settings:
        gdb.execute(f"set {setting}")
    if os.path.exists(f"{FOLDER}/source"):
        gdb.execute(f"directory {FOLDER}/source", to_string=True)
    if os.path.exists(f"{FOLDER}/symfs"):
        usual = gdb.parameter("debug-file-directory")
        gdb.execute(f"set debug-file-directory {FOLDER}/symfs/usr/lib/debug:{usual}")
    for command in SESSION["commands"]:
        try:
            gdb.execute(command, to_string=True)
        except gdb.error as error:
            gdb.write(f"{error}\n", gdb.STDERR)
    register_unwinder(None, TraceUnwinder("lookback"))
    gdb.frame_filters["lookback"] = TraceFilter()
    gdb.execute(f"target remote {FOLDER}/socket", to_string=True)
    gdb.execute("set scheduler-locking step")
    if SESSION["core"]:
        learn_core_frames()
    # A step stops at a gap, also while it runs over a call. `continue` goes on, and says what it has crossed.
    gdb.execute("define hook-continue\npython pass_over('gaps')\nend")
    # gdb would stop in a PLT entry or a retpoline for want of a line, and may have no name for it.
    for command in ("step", "next", "finish"):
        gdb.execute(f"define hook-{command}\npython pass_over('thunks')\nend")
    gdb.execute("define hook-quit\nset confirm off\nend")
    gdb.events.stop.connect(lambda _: pass_over(""))
    gdb.execute(f"set confirm {'on' if confirms else 'off'}")


start()
