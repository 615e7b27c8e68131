"""Putting counters and calls of the hooks into a module's code."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from roofline.codegen.executed import hooks
from roofline.codegen.executed.arithmetic import Arithmetic, Guard, arithmetic, math_function
from roofline.codegen.executed.libraries import HARMLESS, ITEM_SIZES, REFUSED, ROUTINES, Routine
from roofline.codegen.executed.parsing import Function, Instruction, Module, Operand, element_of, lanes_of, size_of
from roofline.profile import Operation

ALLOCATES = re.compile(r"NRT_MemInfo_(alloc|new_varsize)")
RESIZES = re.compile(r"NRT_MemInfo_varsize_(re)?alloc")
DECLARATIONS = "declare ptr @llvm.addressofreturnaddress.p0()\ndeclare i64 @llvm.ctpop.i64(i64)\n"


@dataclass
class Meaning:
    """What each unit of one counter stands for."""

    operations: list[Operation] = field(default_factory=list)
    block: tuple[str, str] | None = None  # the function and label, if it counts the runs of a block
    refusal: str | None = None


class Rewriter:
    """`text` reads the address of its counters from the global `counters`, and their row length from `counters.row`."""

    def __init__(self, module: Module, state: int) -> None:
        self.meanings: list[Meaning] = []
        self._state, self._defined = state, {function.name for function in module.functions}
        self._names = (f"%count.{i}" for i in itertools.count())
        self._lines: list[str] = []
        bodies = [self._function(function) for function in module.functions]
        missing = [line for line in DECLARATIONS.splitlines() if line.split("@")[1].split("(")[0] not in module.rest]
        variables = "@counters = global ptr null", "@counters.row = global i64 0"
        self.text = "\n".join([module.rest, *bodies, *missing, *variables, hooks.quick_touches(state)])

    def _value(self, expression: str) -> str:
        self._lines.append(f"  {(name := next(self._names))} = {expression}")
        return name

    def _hook(self, hook: Callable[..., Any], *args: object) -> str:
        listed = ", ".join(f"i64 {arg}" for arg in (self._state, *args))
        return self._value(f"call i64 inttoptr (i64 {hooks.compiled(hook).address} to ptr)({listed})")

    def _call_touch(self, address: str, mask: object, write: int) -> None:
        self._lines.append(f"  call void @touch.{write}(i64 {address}, i64 {mask})")

    def _address(self, pointer: str) -> str:
        return self._value(f"ptrtoint ptr {pointer} to i64")

    def _widened(self, kind: str, value: str) -> str:
        return value if kind == "i64" else self._value(f"zext {kind} {value} to i64")

    def _count(self, meaning: Meaning, amount: object = 1) -> None:
        at = self._value(f"getelementptr i64, ptr %count.row, i64 {len(self.meanings)}")
        total = self._value(f"add i64 {self._value(f'load i64, ptr {at}')}, {amount}")
        self._lines.append(f"  store i64 {total}, ptr {at}")
        self.meanings.append(meaning)

    def _function(self, function: Function) -> str:
        bodies: list[Any] = []
        for block, work in zip(function.blocks, arithmetic(function), strict=True):
            self._lines = [one.text for one in block.instructions if one.opcode == "phi"]
            if not bodies:
                stack = self._address(self._value("call ptr @llvm.addressofreturnaddress.p0()"))
                row = self._value(
                    f"mul i64 {self._hook(hooks.enter, stack)}, {self._value('load i64, ptr @counters.row')}"
                )
                self._lines.append(
                    f"  %count.row = getelementptr i64, ptr {self._value('load ptr, ptr @counters')}, i64 {row}"
                )
            meaning = Meaning(block=(function.name, block.label))
            self._count(meaning)
            *body, last = (one for one in block.instructions if one.opcode != "phi")
            for one in body:
                self._instruction(function, one, meaning)
            self._arithmetic(work, meaning)
            bodies.append([*self._lines, last.text])
        return function.text(bodies)

    def _arithmetic(self, work: list[Arithmetic], always: Meaning) -> None:
        guarded: dict[tuple[Guard, int], list[Operation]] = defaultdict(list)
        for operation, guard, lanes in work:
            if guard:
                guarded[guard, lanes].append(operation)
            else:
                always.operations.append(replace(operation, flops=operation.flops * lanes))
        for (guard, lanes), operations in guarded.items():
            live = str(_signed((1 << lanes) - 1))
            for condition, wanted in sorted(guard):
                bits = self._bits(condition) if "<" in condition.type else self._value(f"sext {condition} to i64")
                live = self._value(f"and i64 {live}, {bits if wanted else self._value(f'xor i64 {bits}, -1')}")
            self._count(Meaning(operations), self._value(f"call i64 @llvm.ctpop.i64(i64 {live})"))

    def _bits(self, mask: Operand) -> str:
        packed = f"i{lanes_of(mask.type)}"
        return self._widened(packed, self._value(f"bitcast {mask.type} {self._value(f'freeze {mask}')} to {packed}"))

    def _instruction(self, function: Function, one: Instruction, meaning: Meaning) -> None:
        text = one.text
        if "@cached_objmode_dispatcher" in text:
            meaning.refusal = "an objmode block"
        elif one.opcode in ("load", "store") and "atomic" not in one.flags:
            data, pointer = one.operands
            if not _on_stack(function, pointer.value):
                self._touch(pointer.value, _used_bytes(function, one, data.type), one.opcode == "store")
        elif one.opcode == "call" and not one.function and one.callee:
            resolved = self._hook(hooks.resolve, self._address(one.callee))
            text = text.replace(f"{one.callee}(", f"{self._value(f'inttoptr i64 {resolved} to ptr')}(", 1)
        elif one.function and one.function not in self._defined:
            self._library_call(function, one, meaning)
        self._lines.append(text)
        if ALLOCATES.match(one.function) or RESIZES.match(one.function):
            meminfo = one.result if ALLOCATES.match(one.function) else one.operands[0].value
            self._hook(hooks.account, self._address(meminfo), 1)

    def _library_call(self, function: Function, one: Instruction, meaning: Meaning) -> None:
        name = one.function
        if re.match(r"(llvm\.)?mem(cpy|move|set)\b", name):
            target, source, size = one.operands[:3]
            for pointer, write in (source, 0), (target, 1):
                if pointer.type == "ptr" and not _on_stack(function, pointer.value):
                    self._hook(hooks.touch_range, self._address(pointer.value), self._widened(*size), write)
        elif name.startswith("llvm.masked."):
            self._masked(one)
        elif name == "NRT_MemInfo_call_dtor" or RESIZES.match(name):
            self._hook(hooks.account, self._address(one.operands[0].value), 0)
        elif name in ("numba_list_getitem", "numba_list_setitem"):
            self._list_item(one)
        elif name in ROUTINES:
            self._routine(ROUTINES[name], one.operands)
        elif not HARMLESS.match(name) and math_function(name) is None:
            meaning.refusal = f"a call of {REFUSED.get(name, name)}"

    def _touch(self, pointer: str, mask: int, write: bool) -> None:
        """Bit i of `mask` stands for byte i."""
        for start in range(0, mask.bit_length(), 64):
            address = self._address(pointer)
            address = self._value(f"add i64 {address}, {start}") if start else address
            self._call_touch(address, _signed(mask >> start), int(write))

    def _masked(self, one: Instruction) -> None:
        write = one.operands[0].type != "ptr" and "ptr>" not in one.operands[0].type
        data, pointer = one.operands[0 if write else -1], one.operands[write]
        mask = next(operand for operand in one.operands[1:] if operand.type.endswith(" x i1>"))
        lanes, size = lanes_of(mask.type), size_of(element_of(data.type))
        if pointer.type == "ptr":
            for first in range(0, lanes if size else 0, 64 // (size or 1)):
                picks = [f"i32 {i}" for i in range(first, min(first + 64 // size, lanes)) for _ in range(size)]
                spread = self._value(
                    f"shufflevector {mask}, {mask.type} poison, <{len(picks)} x i32> <{', '.join(picks)}>"
                )
                address = self._value(f"add i64 {self._address(pointer.value)}, {first * size}")
                self._call_touch(address, self._bits(Operand(f"<{len(picks)} x i1>", spread)), int(write))
        else:
            for lane in range(lanes):
                active = self._value(f"extractelement {mask}, i32 {lane}")
                address = self._address(self._value(f"extractelement {pointer}, i32 {lane}"))
                bits = self._value(f"select i1 {active}, i64 {(1 << size) - 1}, i64 0")
                self._call_touch(address, bits, int(write))

    def _list_item(self, one: Instruction) -> None:
        """Words 1 and 6 of a typed list are the size of an item and the address of the first."""
        listing, index = one.operands[:2]
        size, items = (
            self._value(f"load i64, ptr {self._value(f'getelementptr i64, {listing}, i64 {i}')}") for i in (1, 6)
        )
        address = self._value(f"add i64 {items}, {self._value(f'mul {index}, {size}')}")
        self._hook(hooks.touch_range, address, size, int(one.function.endswith("setitem")))

    def _routine(self, routine: Routine, operands: list[Operand]) -> None:
        args = {name: operand.value for name, operand in zip(routine.parameters.split(), operands, strict=True)}
        kind = chr(int(args["kind"]))
        if args.get("trans", str(ord("n"))) != str(ord("n")):
            args["m"], args["n"] = args["n"], args["m"]
        if "m" in args:
            less = self._value(f"icmp slt i64 {args['m']}, {args['n']}")
            args["p"] = self._value(f"select i1 {less}, i64 {args['m']}, i64 {args['n']}")

        def product(names: str, total: object = 1) -> object:
            for name in names.split():
                total = self._value(f"mul i64 {total}, {args[name]}")
            return total

        for names, coefficient in routine.flops.items():
            flops = coefficient * (4 if kind in "cz" else 1)
            operation = Operation(routine.name, "float32" if kind in "sc" else "float64", flops)
            self._count(Meaning([operation]), product(names))
        for write, extents in enumerate((routine.reads, routine.writes)):
            for pointer, names in extents.items():
                self._hook(hooks.touch_range, self._address(args[pointer]), product(names, ITEM_SIZES[kind]), write)


def _signed(bits: int) -> int:
    return ((bits & (1 << 64) - 1) ^ 1 << 63) - (1 << 63)


def _on_stack(function: Function, pointer: str) -> bool:
    source = function.definitions.get(pointer)
    while source and source.opcode == "getelementptr":
        source = function.definitions.get(source.operands[1].value)
    return bool(source and source.opcode == "alloca")


def _used_bytes(function: Function, one: Instruction, kind: str) -> int:
    """A mask of the bytes that a load or store is for. LLVM reads every other element by loading all, and shuffling."""
    lanes, whole = lanes_of(kind), (1 << size_of(kind)) - 1
    if one.opcode == "store" or lanes == 1 or "wide.vec" not in one.result:
        return whole
    size, mask = size_of(element_of(kind)), 0
    for user in function.users[one.result]:
        if user.opcode != "shufflevector" or user.operands[1].value != "poison":
            return whole
        for lane in re.findall(r"i32 (\d+)", user.operands[2].value):
            mask |= (1 << size) - 1 << int(lane) * size
    return mask or whole
