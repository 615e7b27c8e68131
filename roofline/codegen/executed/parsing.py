"""LLVM's text as functions, blocks and instructions. llvmlite's own objects cannot be edited."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

NAME = r'(?:"[^"]*"|[-\w.$]+)'
LOCAL = re.compile(f"%{NAME}")
FLAGS = r"(?:(?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn|atomic|volatile) )*"
HEAD = re.compile(rf"\s*(?:(%{NAME}) = )?(?:(?:must|no)?tail )?(\S+) ?({FLAGS})(.*)", re.DOTALL)
CALLEE = re.compile(rf"([@%]{NAME}|inttoptr \(i64 \d+ to ptr\))\(")
TYPE = re.compile(r"<\d+ x \w+>|<?\{.*\}>?(?= [^}]*$|$)|\[\d+ x .*?\]+|\S+")
ATTRIBUTES = re.compile(
    r"(?:(?:align \d+|(?:dereferenceable\w*|captures|range|initializes|nofpclass)\((?:[^()]|\([^()]*\))*\)"
    r"|noundef|nonnull|noalias|nofree|readonly|readnone|writeonly|signext|zeroext|immarg) )*"
)
FLOATS = {"double": "float64", "float": "float32", "half": "float16", "bfloat": "bfloat16"}
SIZES = {"double": 8, "float": 4, "half": 2, "bfloat": 2}


class Operand(NamedTuple):
    type: str
    value: str

    def __str__(self) -> str:
        return f"{self.type} {self.value}"


def lanes_of(kind: str) -> int:
    found = re.match(r"<(\d+) x", kind)
    return int(found[1]) if found else 1


def element_of(kind: str) -> str:
    return kind.rpartition(" ")[2].rstrip(">")


def size_of(kind: str) -> int:
    """The bytes of a type's data; none if it holds pointers, which describe arrays and are no data."""
    if "ptr" in kind:
        return 0
    if found := re.fullmatch(r"[<\[](\d+) x (.*)[>\]]", kind):
        return int(found[1]) * size_of(found[2])
    if "{" in kind:
        return sum(map(size_of, _split(kind.strip("<>")[1:-1].strip())))
    return SIZES.get(kind) or (math.ceil(int(kind[1:]) / 8) if re.fullmatch(r"i\d+", kind) else 0)


def _split(text: str) -> Iterator[str]:
    """At the commas that are in no brackets, up to a bracket that closes without having opened."""
    depth = start = 0
    for found in re.finditer(r'"[^"]*"|[(\[{<>}\]),]|$', text):
        depth += (found[0] in ("(", "[", "{", "<")) - (found[0] in (")", "]", "}", ">"))
        if depth < 0 or (depth == 0 and found[0] in (",", "")):
            if part := text[start : found.start()].strip():
                yield part
            start = found.end()
        if depth < 0:
            return


def _operand(text: str) -> Operand:
    kind = TYPE.match(text)
    assert kind
    value = text[kind.end() :].lstrip()
    return Operand(kind[0], ATTRIBUTES.sub("", value, count=1))


class Instruction:
    def __init__(self, text: str) -> None:
        found = HEAD.match(text)
        assert found, text
        self.text, self.result, self.opcode, self._rest = text, found[1], found[2], found[4]
        self.flags = found[3].split()
        self.uses: list[str] = LOCAL.findall(self._rest)
        self._call = CALLEE.search(self._rest) if self.opcode == "call" else None
        self.callee = self._call[1] if self._call else ""  # with its @ or %

    @cached_property
    def operands(self) -> list[Operand]:
        """Of a call, its arguments. The second operand of arithmetic is given the type of the first."""
        if self._call:
            return list(map(_operand, _split(self._rest[self._call.end() :])))
        parts = [part for part in _split(self._rest) if not part.startswith(("!", "align "))]
        if self.opcode == "fcmp":
            parts[0] = parts[0].partition(" ")[2]
        if self.opcode in ("fadd", "fsub", "fmul", "fdiv", "frem", "fcmp"):
            return [first := _operand(parts[0]), Operand(first.type, parts[1])]
        return [_operand(re.sub(r" (acquire|release|monotonic|seq_cst|unordered)$", "", part)) for part in parts]

    @property
    def function(self) -> str:
        """The name of the function that it calls directly."""
        return self.callee[1:].strip('"') if self.callee.startswith("@") else ""


@dataclass
class Block:
    label: str  # empty for an entry block without a name
    instructions: list[Instruction] = field(default_factory=list)


@dataclass
class Function:
    name: str
    header: str
    blocks: list[Block]

    def instructions(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)

    @cached_property
    def definitions(self) -> dict[str, Instruction]:
        return {one.result: one for one in self.instructions() if one.result}

    @cached_property
    def users(self) -> dict[str, list[Instruction]]:
        users: dict[str, list[Instruction]] = {name: [] for name in self.definitions}
        for instruction in self.instructions():
            for name in users.keys() & instruction.uses:
                users[name].append(instruction)
        return users

    def text(self, bodies: list[list[str]] | None = None) -> str:
        """With `bodies` in place of its blocks' instructions, if given."""
        bodies = bodies or [[one.text for one in block.instructions] for block in self.blocks]
        blocks = ([f"{b.label}:"] * bool(b.label) + body for b, body in zip(self.blocks, bodies, strict=True))
        return "\n".join([self.header, *(line for block in blocks for line in block), "}"])


class Module:
    def __init__(self, text: str) -> None:
        definition = re.compile(r"^(define .*)\n((?:.*\n)*?)\}$", re.MULTILINE)
        self.functions = [_function(*found.groups()) for found in definition.finditer(text)]
        self.rest = definition.sub("", text)  # globals, declarations and metadata


def _function(header: str, body: str) -> Function:
    numbered = set(re.findall(r"^(\d+):", body, re.MULTILINE))  # assembly code names only the blocks that have names
    body = re.sub(r"%(\d+)\b", lambda found: f"%block.{found[1]}" if found[1] in numbered else found[0], body)
    body = re.sub(r"\[\n(.*\n)*?  \]", lambda found: found[0].replace("\n", " "), body)  # the cases of a switch
    blocks: list[Block] = []
    for line in filter(str.strip, body.splitlines()):
        if label := re.match(f"({NAME}):", line):
            blocks.append(Block(f"block.{label[1]}" if label[1] in numbered else label[1]))
        elif not line.lstrip().startswith("#dbg"):
            blocks = blocks or [Block("")]
            blocks[-1].instructions.append(Instruction(line))
    name = re.search(rf"@({NAME})\(", header)
    assert name
    return Function(name[1].strip('"'), header, blocks)
