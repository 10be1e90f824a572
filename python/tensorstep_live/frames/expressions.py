"""Finds the expression that a frame is evaluating, as the user wrote it."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import itertools
import re
from types import CodeType
from typing import Any, NamedTuple, Sequence

from ..model import stacks
from .syntax import Source, Statement, source_of

_KINDS_OF_INSTRUCTIONS = {
    "ADD": "Add",
    "SUBTRACT": "Sub",
    "MULTIPLY": "Mult",
    "TRUE_DIVIDE": "Div",
    "FLOOR_DIVIDE": "FloorDiv",
    "MODULO": "Mod",
    "POWER": "Pow",
    "MATRIX_MULTIPLY": "MatMult",
    "NEGATIVE": "USub",
    "SUBSCR": "Subscript",
    "OP": "Compare",
}


class Expression(NamedTuple):
    text: str
    # First line and column, then last line and the column after the end. All count from 1, as editors do.
    span: tuple[int, int, int, int]
    # The name that its statement gives it.
    target: str | None = None


@functools.lru_cache(maxsize=4096)
def expression_at(file: str, code: CodeType, offset: int, line: int) -> Expression | None:
    """
    Where the very operation cannot be told, it is all that the statement computes. `file` is the code's own, which
    the cache would not tell from another with equal code.
    """
    original = stacks.original_line(file, line)
    running = source_of(file, original is not None).statement_at(line)
    node = _operation_at(code, offset, running)
    source = source_of(original[0] if original else file)
    written = source.statement_at(original[1]) if original else running
    if original and node:
        node = _counterpart(node, running, written)
    node = node or _value_of(written)
    quoted = _quote(node, source)
    return quoted and quoted._replace(target=_target_of(node, written))


def computed_at(instruction: stacks.Instruction | None) -> Expression | None:
    return instruction and expression_at(instruction[0].co_filename, *instruction)


def computed_on(line: stacks.Line | None) -> str | None:
    """All that a line computes, for an op of which no more than the line is known."""
    source = line and source_of(line[0])
    expression = line and source and _quote(_value_of(source.statement_at(line[1])), source)
    return expression.text if expression else None


def _kind_of(node: ast.AST) -> str | None:
    # The compiler makes a constant of `-1`.
    if isinstance(node, ast.UnaryOp) and type(node.operand).__name__ in ("Constant", "Num"):
        return None
    if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.AugAssign)):
        return type(node.op).__name__
    is_read = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
    return type(node).__name__ if is_read or isinstance(node, (ast.Call, ast.Compare)) else None


def _operations(statement: Statement) -> list[Any]:
    """In the order in which they are evaluated."""
    found, pending = [], list(statement.parts)
    while pending:
        node = pending.pop()
        if _kind_of(node):
            found.append(node)
        pending += ast.iter_child_nodes(node)
    return found[::-1]


def _operation_at(code: CodeType, offset: int, statement: Statement) -> ast.AST | None:
    if not hasattr(code, "co_positions"):
        return _operation_by_count(code, offset, statement)
    line, end_line, column, end_column = next(itertools.islice(code.co_positions(), offset // 2, None))
    ending = [it for it in _operations(statement) if (it.end_lineno, it.end_col_offset) == (end_line, end_column)]
    exact = [it for it in ending if (it.lineno, it.col_offset) == (line, column)]
    # In a chain of methods over several lines, a call's position begins at the method's name.
    return next(iter(exact or [it for it in ending if isinstance(it, ast.Call)]), None)


def _operation_by_count(code: CodeType, offset: int, statement: Statement) -> ast.AST | None:
    """Before Python 3.11 there are no columns, but the second division in the bytecode is the second in the text."""
    kinds, line = {}, 0
    for instruction in dis.get_instructions(code):
        line = instruction.starts_line or line
        family, _, name = instruction.opname.partition("_")
        if statement.first <= line <= statement.last and family in ("BINARY", "INPLACE", "UNARY", "COMPARE", "CALL"):
            kinds[instruction.offset] = "Call" if family == "CALL" else _KINDS_OF_INSTRUCTIONS.get(name)
    kind = kinds.get(offset)
    return _same_place(offset, [at for at in kinds if kinds[at] == kind], kind, statement)


def _counterpart(node: ast.AST, generated: Statement, written: Statement) -> ast.AST | None:
    """AutoGraph keeps the operators and their order, and turns each call into one of `converted_call`."""
    kind = _kind_of(node)
    alike = [it for it in _operations(generated) if _kind_of(it) == kind]
    if kind == "Call":
        alike = [it for it in alike if getattr(it.func, "attr", None) == "converted_call"]
    return _same_place(node, alike, kind, written)


def _same_place(item: object, alike: Sequence[object], kind: str | None, statement: Statement) -> ast.AST | None:
    nodes = [node for node in _operations(statement) if _kind_of(node) == kind]
    return nodes[alike.index(item)] if item in alike and len(nodes) == len(alike) else None


def _value_of(statement: Statement) -> ast.AST | None:
    if not statement.parts or statement.is_definition:
        return None
    last = statement.parts[-1]
    is_plain = isinstance(last, (ast.Assign, ast.AnnAssign, ast.Return, ast.Expr))
    return getattr(last, "value", None) if is_plain else getattr(last, "context_expr", last)


def _target_of(node: ast.AST | None, statement: Statement) -> str | None:
    last = statement.parts[-1]
    if isinstance(node, ast.AugAssign):
        return getattr(node.target, "id", None)
    return getattr(last.targets[0], "id", None) if isinstance(last, ast.Assign) and last.value is node else None


def _extent_of(node: Any, source: Source) -> tuple[int, int, int, int] | None:
    """In lines and bytes. Python 3.7 knows only where the parts begin, so it is the text that parses to the same."""
    if hasattr(node, "end_lineno"):
        return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
    line, wanted = source.lines[node.lineno - 1].encode(), ast.dump(node)
    first = min(part.col_offset for part in ast.walk(node) if hasattr(part, "col_offset"))
    for start in range(first, len(line[:first].rstrip(b"(")) - 1, -1):
        for end in range(first + 1, len(line) + 1):
            with contextlib.suppress(SyntaxError, ValueError):
                if ast.dump(ast.parse(line[start:end].decode(), mode="eval").body) == wanted:
                    return node.lineno, start, node.lineno, end
    return None


def _quote(node: Any, source: Source) -> Expression | None:
    extent = _extent_of(node, source) if hasattr(node, "col_offset") else None
    if extent is None:
        return None
    first_line, start, last_line, end = extent
    lines = [line.encode() for line in source.lines[first_line - 1 : last_line]]

    def column(line: bytes, offset: int) -> int:
        return len(line[:offset].decode().encode("utf-16-le")) // 2 + 1

    span = (first_line, column(lines[0], start), last_line, column(lines[-1], end))
    lines[-1] = lines[-1][:end]
    lines[0] = lines[0][start:]
    text = re.sub(r"(?:[ \t]+#[^\n\"']*)?\\?\n\s*", "\n", b"".join(lines).decode())
    return Expression(re.sub(r"(?<=[(\[{])\n|,?\n(?=[)\]}])", "", text).replace("\n", " "), span)
