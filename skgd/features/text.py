"""How columns and numbers are written in term names and formulas."""

import math
from typing import NamedTuple


class Line(NamedTuple):
    """One line of a formula: ``coefficient * text``. Empty text is a constant."""

    #: None if the text stands alone.
    coefficient: float | None
    text: str
    note: str = ""
    #: The position of the term that `text` is, if it is exactly one.
    term: int | None = None


def quoted(name: str) -> str:
    """Put a name in backticks unless it reads as one word."""
    if name.isidentifier():
        return name
    return (
        "`"
        + "".join(c if c.isprintable() else repr(c)[1:-1] for c in name).replace("`", "``")
        + "`"
    )


def number(value: float, digits: int, leverage: float = 1.0) -> str:
    """Write a number whose relative error counts `leverage` times in the result."""
    extra = math.ceil(math.log10(min(max(leverage, 1.0), 1e17)))
    return f"{value:.{min(digits + extra, 17)}g}"


def plus(text: str, value: str) -> str:
    """Write ``text + value`` with a single sign."""
    return f"{text} - {value[1:]}" if value.startswith("-") else f"{text} + {value}"
