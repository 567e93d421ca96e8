"""Evaluation of exclusion rules. The syntax tree is interpreted against a whitelist, and never executed."""

import ast
import re
from functools import reduce
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from fewfit._arrays import BoolArray, FloatArray
from fewfit._validation import make_unknown_value_error
from fewfit.campaign.factors import Factors

SIGNIFICANT_DIGITS = 14  # kept after each operation, which removes binary rounding error
RELATIVE_TOLERANCE = 1e-12  # of comparisons, so that 1 / 3 * 3 == 1
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|[&|]|(?<![\w.])[^\W\d]\w*+(?!\s*\()""")
_UFUNC_NAMES = "abs sqrt exp expm1 log log1p log2 log10 floor ceil arctan2"
_TRIGONOMETRIC = [f"{a}{f}{h}" for f in ("sin", "cos", "tan") for a in ("", "arc") for h in ("", "h")]
_FUNCTIONS = {name: getattr(np, name) for name in (*_UFUNC_NAMES.split(), *_TRIGONOMETRIC)}
_ORDERINGS = {ast.Lt: np.less, ast.LtE: np.less, ast.Gt: np.greater, ast.GtE: np.greater}


def _round_to_decimal(values: FloatArray, magnitude: FloatArray | None = None) -> FloatArray:
    """Round to the last significant digit of `magnitude`, which defaults to `values`."""
    if np.array_equal(values, np.rint(values)):
        return values
    exponent = np.floor(np.log10(np.abs(values if magnitude is None else magnitude)))
    scale = 10.0 ** (SIGNIFICANT_DIGITS - 1 - exponent)
    return np.where(np.isfinite(rounded := np.rint(values * scale) / scale), rounded, values)


def _apply_operator(operator: ast.operator, left: FloatArray, right: FloatArray) -> FloatArray:
    match operator:
        case ast.Add():
            return _round_to_decimal(left + right, np.maximum(np.abs(left), np.abs(right)))
        case ast.Sub():
            return _apply_operator(ast.Add(), left, -right)
        case ast.Mult():
            return _round_to_decimal(left * right)
        case ast.Div():
            return _round_to_decimal(left / right)
        case ast.Pow():
            return _round_to_decimal(left**right)
        case ast.FloorDiv():
            return np.floor(_round_to_decimal(left / right))
        case ast.Mod():
            return _apply_operator(ast.Sub(), left, right * _apply_operator(ast.FloorDiv(), left, right))
    raise ValueError("The arithmetic operators are + - * / // % and ** for a power.")


def _to_numbers(value: Any) -> FloatArray:
    """Convert conditions to 0 or 1, and text to the number that it spells, or else NaN."""
    if isinstance(value, pd.Series) and value.dtype != float:
        codes, texts = value.factorize()
        return pd.to_numeric(texts, errors="coerce").to_numpy(float)[codes]
    return np.asarray(pd.to_numeric(value, errors="coerce") if isinstance(value, str) else value, float)


def _is_equal(left: Any, right: Any) -> BoolArray:
    is_close = np.isclose(_to_numbers(left), _to_numbers(right), rtol=RELATIVE_TOLERANCE, atol=0)
    are_texts = all(isinstance(x, str) or getattr(x, "dtype", None) == "str" for x in (left, right))
    return np.asarray(left == right) if are_texts else is_close


class _Interpreter:
    """Evaluates a rule on `table`. A factor is a named Series, a literal a scalar, and a result an array."""

    def __init__(self, table: pd.DataFrame, levels: Factors) -> None:
        self.table, self.levels = table, levels
        self.names = {normalize("NFKC", name): name for name in levels} | {name: name for name in levels}

    def translate_token(self, match: re.Match[str]) -> str:
        """Replace a factor's name by _INDEX, and give & and | the precedence of `and` and `or`."""
        token = match[0]
        if token[0] in "'\"&|" or token in ("and", "or", "not", "in", "True", "False"):
            return {"&": " and ", "|": " or "}.get(token, token)
        name = token.strip("`")
        if not (factor := self.names.get(name) or self.names.get(normalize("NFKC", name))):
            raise make_unknown_value_error("factor", name, self.levels)
        return f" _{list(self.levels).index(factor)} "

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str() | int() | float() as value):
                return value
            case ast.Name(identifier):
                return self.table[list(self.levels)[int(identifier[1:])]]
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return ~self.evaluate_condition(operand)
            case ast.UnaryOp(operator, operand):
                return self.evaluate_number(operand) * (-1 if isinstance(operator, ast.USub) else 1)
            case ast.BoolOp(operator, operands):
                combine = np.logical_and if isinstance(operator, ast.And) else np.logical_or
                return reduce(combine, map(self.evaluate_condition, operands))
            case ast.BinOp(left, operator, right):
                return _apply_operator(operator, self.evaluate_number(left), self.evaluate_number(right))
            case ast.Compare(left, operators, operands):
                masks = map(self.compare, [left, *operands], operators, operands, strict=False)
                return reduce(np.logical_and, masks)
            case ast.Call(ast.Name(name), operands, []) if name in _FUNCTIONS:
                if len(operands) == _FUNCTIONS[name].nin:
                    return _round_to_decimal(_FUNCTIONS[name](*map(self.evaluate_number, operands)))
            case ast.Call(ast.Attribute(operand, "abs"), [], []):
                return np.abs(self.evaluate_number(operand))
            case ast.Call(ast.Attribute(operand, "isin"), [choices], []):
                return self.compare(operand, ast.In(), choices)
            case ast.Call(ast.Attribute(operand, "between"), [low, high], []):
                return self.compare(low, ast.LtE(), operand) & self.compare(operand, ast.LtE(), high)
            case ast.Call(
                ast.Attribute(ast.Attribute(operand, "str"), "contains" | "startswith" | "endswith" as name),
                [ast.Constant(str(pattern))],
                [],
            ):
                return getattr(self.evaluate(operand).str, name)(pattern).to_numpy(bool)
        raise ValueError("A rule holds only factors, numbers, quoted levels, operators and math functions.")

    def evaluate_condition(self, node: ast.expr) -> BoolArray:
        if (mask := np.asarray(self.evaluate(node))).dtype != bool:
            raise ValueError("A condition must be true or false for each row. To compare, write ==.")
        return mask

    def evaluate_number(self, node: ast.expr) -> FloatArray:
        value = self.evaluate(node)
        source = pd.Series(self.levels[str(value.name)]) if isinstance(value, pd.Series) else value
        if isinstance(value, str | pd.Series) and np.isnan(_to_numbers(source)).all():
            raise ValueError(f"{getattr(value, 'name', value)!r} is text, not a number.")
        return _to_numbers(value)

    def compare(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> BoolArray:
        if type(operator) in _ORDERINGS:
            x, y = self.evaluate_number(left), self.evaluate_number(right)
            is_inclusive = isinstance(operator, ast.LtE | ast.GtE)
            return np.where(_is_equal(x, y), is_inclusive, _ORDERINGS[type(operator)](x, y))
        value, mask = self.evaluate(left), np.array(False)
        for choice in map(self.evaluate, getattr(right, "elts", [right])):
            self.validate_level(value, choice)
            self.validate_level(choice, value)
            mask = mask | _is_equal(value, choice)
        return mask ^ isinstance(operator, ast.NotEq | ast.NotIn | ast.IsNot)

    def validate_level(self, factor: Any, value: Any) -> None:
        if isinstance(factor, pd.Series) and np.ndim(value) == 0:
            levels = pd.Series(self.levels[str(factor.name)])
            if not _is_equal(levels, value).any():
                texts = [str(level).removesuffix(".0") for level in levels[:1000]]
                raise make_unknown_value_error(f"level of {factor.name}:", np.asarray(value).item(), texts)


def evaluate_rule(rule: str, table: pd.DataFrame, levels: Factors) -> BoolArray:
    """Return the mask of the rows of `table` that `rule` describes. `levels` has all of each factor's."""
    interpreter = _Interpreter(table, levels)
    try:
        tree = ast.parse(_TOKEN.sub(interpreter.translate_token, rule).strip(), mode="eval")
    except SyntaxError as error:
        raise ValueError("Check its brackets and quotes. To compare, write ==.") from error
    with np.errstate(all="ignore"):
        return interpreter.evaluate_condition(tree.body)
