"""Every small change that a fixed set of operators can make to the lines that a fix added."""

import ast
import copy
import difflib
from collections.abc import Iterator
from dataclasses import dataclass

_COMPARISONS = {
    ast.Lt: (ast.LtE, ast.GtE),
    ast.LtE: (ast.Lt, ast.Gt),
    ast.Gt: (ast.GtE, ast.LtE),
    ast.GtE: (ast.Gt, ast.Lt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
}
_ARITHMETIC = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}


@dataclass(frozen=True)
class Mutant:
    operator: str
    change: str
    source: str


def mutants(faulty: str, fixed: str) -> Iterator[Mutant]:
    """Two that come to the same program count once."""
    edits = difflib.SequenceMatcher(None, faulty.splitlines(), fixed.splitlines(), autojunk=False).get_opcodes()
    added = {line + 1 for tag, _, _, start, end in edits if tag != "equal" for line in range(start, end)}
    tree = ast.parse(fixed)
    seen = {ast.unparse(tree)}
    for node in ast.walk(tree):
        for operator, other in _changes(node) if getattr(node, "lineno", None) in added else ():
            # deepcopy takes what its memo has for an object in place of a copy.
            source = ast.unparse(copy.deepcopy(tree, {id(node): other}))
            if source not in seen:
                seen.add(source)
                yield Mutant(operator, f"{_head(node)}  ->  {_head(other)}", source)


def _changes(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    match node:
        case ast.Compare(left, ops, comparators):
            for at, op in enumerate(ops):
                for other in _COMPARISONS[type(op)]:
                    yield "comparison", ast.Compare(left, [*ops[:at], other(), *ops[at + 1 :]], comparators)
        case ast.BoolOp(op, values):
            yield "boolean", ast.BoolOp(ast.Or() if isinstance(op, ast.And) else ast.And(), values)
            for at in range(len(values)):
                yield "boolean", ast.BoolOp(op, values[:at] + values[at + 1 :])
        case ast.UnaryOp(ast.Not(), operand):
            yield "boolean", operand
        case ast.If(_, body, orelse):
            yield from (("boolean", ast.If(ast.Constant(always), body, orelse)) for always in (True, False))
        case ast.ListComp(element, [ast.comprehension(target, items, [_], is_async)]):
            for always in (True, False):
                loop = ast.comprehension(target, items, [ast.Constant(always)], is_async)
                yield "boolean", ast.ListComp(element, [loop])
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            yield "arithmetic", ast.BinOp(left, _ARITHMETIC[type(op)](), right)
        case ast.Constant(int(number)):
            yield from (("number", ast.Constant(number + step)) for step in (1, -1))
        case ast.Constant(str(text)):
            yield "string", ast.Constant(f"XX{text}")
        case ast.Assign() | ast.Return():
            yield "statement", ast.Pass()


def _head(node: ast.AST) -> str:
    return ast.unparse(node).partition("\n")[0]
