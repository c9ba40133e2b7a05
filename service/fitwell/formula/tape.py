"""Turns a graph into a tape: the list of instructions that the evaluator runs."""

import struct
from collections.abc import Sequence

import numpy as np

from fitwell.arrays import Indices
from fitwell.formula.graph import Graph
from fitwell.formula.operations import CONSTANT, COPY, HEADER

_AS_BYTES, _AS_INTEGER = struct.Struct("d").pack, struct.Struct("q").unpack


def assemble(graph: Graph, outputs: Sequence[int], values: int = 1) -> Indices:
    """A tape that leaves `outputs[k]` in row k. A prefix of it computes the first `values`.

    It is written last instruction first. A node is then met at its last use, which takes a
    register, and later at its definition, which frees it; a node never met is never computed.
    """
    nodes, varies = graph.nodes, graph.varies
    registers: dict[int, int] = {}
    free: list[int] = []
    rows, scalars = len(outputs), 0

    def register(node: int) -> int:
        nonlocal rows, scalars
        if node in registers:
            return registers[node]
        if not varies[node]:
            taken = scalars = scalars - 1
        elif free:
            taken = free.pop()
        else:
            taken, rows = rows, rows + 1
        registers[node] = taken
        return taken

    for row, node in enumerate(outputs):
        if varies[node]:
            registers.setdefault(node, row)
    backward: list[int] = []
    last_value, after_values = max(outputs[:values]), 0
    for row in range(values, len(outputs)):
        if registers.get(outputs[row]) != row:
            backward += 0, 0, register(outputs[row]), row, COPY
    for node in range(max(outputs), -1, -1):
        if node == last_value:
            after_values = len(backward)
            for row in range(values):
                if registers.get(outputs[row]) != row:
                    backward += 0, 0, register(outputs[row]), row, COPY
        if node not in registers:
            continue
        target = registers[node]
        if target >= values:
            free.append(target)
        operation, a, b, c = nodes[node]
        if arity := operation.arity:
            a = registers.get(a) or register(a)
            if arity > 1:
                b = registers.get(b) or register(b)
                c = register(c) if arity > 2 else 0
        elif operation == CONSTANT:
            (a,) = _AS_INTEGER(_AS_BYTES(a))
        backward += c, b, a, target, operation
    backward += len(outputs), HEADER + len(backward) - after_values, -scalars, rows
    backward.reverse()
    return np.frombuffer(struct.pack(f"{len(backward)}q", *backward), np.int64)
