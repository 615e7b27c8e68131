"""A PTX module as its functions and their statements."""

import re
from dataclasses import dataclass
from functools import cached_property

NAME = r"[\w$%]+"
_UNUSED = re.compile(  # comments, and what only a debugger reads; strings are matched so as to be kept
    r'^[ \t]*\.(?:loc|file)\s[^\n]*|\.section\s+\.debug\w+\s*\{[^}]*\}|//[^\n]*|/\*.*?\*/|(?P<kept>"[^"\n]*")',
    re.DOTALL | re.MULTILINE,
)
_HEADER = re.compile(
    rf"(?:\.(?:visible|weak|extern)\s+)?\.(entry|func)\s+(?:\.attribute\s*\(.*?\)\s*)?(?:\([^)]*\)\s*)?({NAME})"
    r"(?:\.pragma[^;]*;|[^;{])*([;{])"
)
_STATEMENT = re.compile(rf"\s*([{{}}]|{NAME}\s*:(?!:)|[^;]*;)")
_INSTRUCTION = re.compile(rf"(?:@\s*(!?\s*{NAME})\s+)?([a-z][\w.:]*)(.*);", re.DOTALL)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
_VARIABLE = re.compile(rf"\.(?:global|const)\s[^;=(\[]*?({NAME})\s*[;=\[]")


class UnsupportedPtx(ValueError):
    """Names what cannot be accounted for."""


@dataclass(frozen=True, eq=False)
class Instruction:
    guard: str | None  # the predicate, after a "!" if it is negated
    opcode: str  # with its modifiers, as in "ld.global.v4.f32"
    operands: tuple[str, ...]
    text: str  # without the guard

    @cached_property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @cached_property
    def modifiers(self) -> list[str]:
        return self.opcode.split(".")[1:]

    def __str__(self) -> str:
        return f"@{self.guard} {self.text}" if self.guard else self.text


Statement = Instruction | str  # the latter a label, a directive or a brace


@dataclass(frozen=True)
class Function:
    name: str
    is_kernel: bool
    header: str
    source: str  # of the body, within its braces

    @cached_property
    def body(self) -> list[Statement]:
        return [_statement(text) for text in _STATEMENT.findall(self.source)]

    @cached_property
    def instructions(self) -> list[Instruction]:
        return [statement for statement in self.body if isinstance(statement, Instruction)]

    @cached_property
    def callees(self) -> set[str]:
        calls = (one.operands for one in self.instructions if one.name == "call")
        return {next(operand for operand in operands if operand[0] != "(") for operands in calls}


def _statement(text: str) -> Statement:
    if not (found := _INSTRUCTION.fullmatch(text)):
        return text
    operands = tuple(operand.strip() for operand in _OPERAND.findall(found[3]))
    return Instruction(found[1] and found[1].replace(" ", ""), found[2], operands, text[found.start(2) :])


def parse(ptx: str) -> list[Function | str]:
    """The functions that a module defines, and the text between them."""
    text = _UNUSED.sub(lambda found: found["kept"] or "", ptx.rstrip("\0"))
    text = re.sub(r"(\.target[^\n]*?),\s*debug", r"\1", text)
    parts: list[Function | str] = []
    done = position = 0
    while header := _HEADER.search(text, position):
        position, depth = header.end(), 1
        if header[3] == ";":
            continue
        for brace in re.compile(r"[{}]").finditer(text, position):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                break
        else:
            raise UnsupportedPtx(f"no end to the function {header[2]}")
        function = Function(header[2], header[1] == "entry", header[0][:-1], text[position : brace.start()])
        parts += [text[done : header.start()], function]
        done = position = brace.end()
    return [*parts, text[done:]]


def variables(parts: list[Function | str]) -> list[str]:
    """The names of a module's variables in global and constant memory."""
    return [name for part in parts if isinstance(part, str) for name in _VARIABLE.findall(part)]
