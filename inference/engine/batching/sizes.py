"""Symbolic integers: polynomials in the number of rows, and in sizes that merged requests share."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

from inference.engine.batching.errors import USES_ROW_COUNT, NodeUnproved

# Exporters write this or more for "to the end", and the proof takes no axis to be as long.
ENDLESS = 2**31 - 1
MOST_TERMS = 16
HIGHEST_DEGREE = 16


class Symbol(NamedTuple):
    name: str
    least: float
    # If this is the smaller of some size and a number above one: that size's repr.
    clips: str = ""


type Monomial = tuple[Symbol, ...]
_ROW_COUNT = Symbol("rows", 1)
_serial_numbers = count()


class Size:
    """An immutable polynomial. Equal ones are equal in every run; unequal ones may be too."""

    __slots__ = ("counts_rows", "number", "terms")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}
        if len(self.terms) > MOST_TERMS or any(
            len(monomial) > HIGHEST_DEGREE or abs(factor) > 2**64
            for monomial, factor in self.terms.items()
        ):
            raise NodeUnproved("computes a size that is too intricate to follow")
        self.counts_rows = any(_ROW_COUNT in monomial for monomial in self.terms)
        self.number = None if any(self.terms) else self.terms.get((), 0)

    def __repr__(self) -> str:
        terms = sorted(self.terms.items())
        products = ("*".join([str(factor), *(s.name for s in each)]) for each, factor in terms)
        return "+".join(products) or "0"

    def __eq__(self, other: object) -> bool:
        return self.terms == other.terms if isinstance(other, Size) else self.number == other

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()) if self.number is None else self.number)

    def __add__(self, other: Size | int) -> Size:
        terms = defaultdict(int, self.terms)
        for monomial, factor in size(other).terms.items():
            terms[monomial] += factor
        return Size(terms)

    def __sub__(self, other: Size | int) -> Size:
        return self + size(other) * -1

    def __mul__(self, other: Size | int) -> Size:
        terms: dict[Monomial, int] = defaultdict(int)
        for left, left_factor in self.terms.items():
            for right, right_factor in size(other).terms.items():
                terms[tuple(sorted(left + right))] += left_factor * right_factor
        return Size(terms)

    @property
    def least(self) -> float:
        """Returns a lower bound, which is minus infinity if none is known."""
        total: float = 0
        for monomial, factor in self.terms.items():
            if monomial and (factor < 0 or any(symbol.least < 0 for symbol in monomial)):
                return -math.inf
            total += factor * math.prod(symbol.least for symbol in monomial)
        return total

    def divided_by(self, divisor: Size) -> Size | None:
        """Returns the quotient, if the division is exact whatever the symbols stand for."""
        if divisor == 0:
            return None
        quotient, rest = ZERO, self
        leading = max(divisor.terms, key=_order)
        for _ in range(MOST_TERMS):
            if rest == 0:
                return quotient
            highest = max(rest.terms, key=_order)
            factor, remainder = divmod(rest.terms[highest], divisor.terms[leading])
            if remainder or any(highest.count(each) < leading.count(each) for each in leading):
                return None
            symbols = list(highest)
            for symbol in leading:
                symbols.remove(symbol)
            term = Size({tuple(symbols): factor})
            quotient, rest = quotient + term, rest - term * divisor
        return None


def _order(monomial: Monomial) -> tuple[int, Monomial]:
    return len(monomial), monomial


def size(value: Size | int) -> Size:
    return value if isinstance(value, Size) else Size({(): value})


ZERO, ONE = size(0), size(1)
ROWS = Size({(_ROW_COUNT,): 1})


def product(sizes: Iterable[Size]) -> Size:
    return math.prod(sizes, start=ONE)


def unknown(least: float = 0) -> Size:
    """Returns a new symbol, for an integer that merging requests does not change."""
    return Size({(Symbol(f"n{next(_serial_numbers)}", least),): 1})


def derived(operation: str, *arguments: Size | int, least: float = 0, clips: str = "") -> Size:
    """Returns a symbol for a result that is no polynomial.

    The same calculation gets the same symbol.
    """
    if any(size(each).counts_rows for each in arguments):
        raise NodeUnproved(USES_ROW_COUNT)
    # A digest keeps the name short, however deeply calculations are nested.
    name = hashlib.sha256(repr((operation, arguments)).encode()).hexdigest()[:24]
    return Size({(Symbol(name, least, clips),): 1})


def smaller(left: Size, right: Size) -> Size:
    if (left - right).least >= 0:
        return right
    if (right - left).least >= 0:
        return left
    left, right = sorted((left, right), key=lambda each: (each.number is not None, repr(each)))
    clips = repr(left) if right.number is not None and right.number > 1 else ""
    return derived("min", left, right, least=min(left.least, right.least), clips=clips)


def larger(left: Size, right: Size) -> Size:
    if (left - right).least >= 0:
        return left
    if (right - left).least >= 0:
        return right
    return derived("max", *sorted((left, right), key=repr), least=max(left.least, right.least))


def broadcast_size(left: Size, right: Size) -> Size:
    """Returns the length of an axis along which two tensors broadcast, if the run succeeds."""
    if left == right or right == 1:
        return left
    if left == 1:
        return right
    for one, other in ((left, right), (right, left)):
        if one.number is not None or one.least > 1 or _is_clipped(other, one):
            return one
    least = min(left.least, right.least)
    return derived("broadcast", *sorted((left, right), key=repr), least=max(least, 0))


def _is_clipped(part: Size, whole: Size) -> bool:
    """Says whether `part` is like min(whole, 512). The two broadcast only when they are equal."""
    match list(part.terms.items()):
        case [((symbol,), 1)]:
            return symbol.clips == repr(whole)
    return False
