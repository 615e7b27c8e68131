"""The machine instructions of each block and the bytes that they move, read from the assembly of the plain code.

LLVM's own instructions would miss what the processor has to do when it runs out of registers.
"""

import re
from collections import defaultdict
from collections.abc import Collection

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from roofline.codegen.executed.parsing import Instruction, Module, size_of

SPILL = re.compile(r"(?:#|//) (\d+)-byte (?:Folded )?(Reload|Spill)")
STREAMING = re.compile(r"\t(v?movnt|stnp)")
BLOCK = re.compile(r"(?:\.LBB\w+|(?:#|//) %bb\.\d+):(?:.*?(?:#|//) %(\S+))?")


def block_costs(module: Module, names: Collection[str], machine: llvm.TargetMachine) -> dict[tuple[str, str], NDArray]:
    """Instructions, bytes loaded and stored, and streaming stores, by label, for the functions in `names`."""
    costs: dict[tuple[str, str], NDArray] = defaultdict(lambda: np.zeros(4))
    parts = [module.rest]
    for function in module.functions:
        parts.append(function.text() if function.name in names else f"{function.header}\n  unreachable\n}}")
        for block in function.blocks if function.name in names else ():
            for one in block.instructions:
                costs[function.name, block.label.strip('"')][:3] += _moved(one)
    machine.set_asm_verbosity(True)
    name = label = ""
    for line in machine.emit_assembly(llvm.parse_assembly("\n".join(parts))).splitlines():
        if found := re.search(r"-- Begin function (.*)", line):
            name = found[1]
        elif found := BLOCK.match(line):
            label = found[1] or ""
        elif re.match(r"\t[a-z]", line):
            spill = SPILL.search(line)
            costs[name, label][3] += bool(STREAMING.match(line))
            costs[name, label][:3] += (
                (1, *(int(spill[1]) * (spill[2] == way) for way in ("Reload", "Spill"))) if spill else (1, 0, 0)
            )
    return costs


def _moved(one: Instruction) -> tuple[int, int, int]:
    kind = one.function.split(".")[2] if one.function.startswith("llvm.masked.") else one.opcode
    if kind in ("store", "scatter"):
        return 0, 0, size_of(one.operands[0].type) or 8
    if kind in ("load", "gather"):
        return 0, size_of(one.operands[-1 if one.function else 0].type) or 8, 0
    return 0, 0, 0
