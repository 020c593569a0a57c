"""The text of one cell: numbers and bit strings on the way in, labels on the way out."""

import re

import numpy as np

TRUTHS = {"true": 1.0, "false": 0.0}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
# A sign and words, such as +ve or -5 dB, can neither call a function nor name a cell.
_SIGNED_WORDS = re.compile(r"[+-][\d.]*([^\W\d]|[ /+-])*")


def number(cell: str) -> complex | None:
    """A real or complex number as Python, NumPy, MATLAB or a spreadsheet writes it; None for other text."""
    text = cell.lower().replace(",", ".").replace("\N{MINUS SIGN}", "-").removeprefix("'")
    text = re.sub(r"(?<! ) *([+-]) *|([+-]) +", r"\1\2", text)
    if text in TRUTHS:
        return TRUTHS[text]
    # Brackets belong to complex numbers: a spreadsheet's (0.5) is negative.
    if text in ("i", "j") or "_" in text or ("(" in text and not text.endswith(("i)", "j)"))):
        return None
    try:
        return complex(re.sub(r"i(\)?)$", r"j\1", text))
    except ValueError:
        return None


def bits_of(strings: np.ndarray) -> np.ndarray:
    """Bit strings of one length as rows of zeros and ones."""
    length = len(strings[0])
    wrong = (np.strings.str_len(strings) != length) | (np.strings.strip(strings, "01") != "")
    if wrong.any() or not length:
        row = wrong.argmax()
        raise ValueError(
            f"Each bit string must be {length} zeros and ones, but row {row} is {str(strings[row])!r}."
        )
    return np.frombuffer("".join(strings).encode(), np.uint8).reshape(-1, length) - ord("0")


def printable(value: object) -> str:
    """Text with its control characters spelled out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(value))


def as_cell(label: object) -> str:
    """A label as CSV text. An apostrophe keeps a spreadsheet from running it as a formula."""
    text = printable(label)
    start = text.lstrip()
    is_plain = len(text) < 2 or _SIGNED_WORDS.fullmatch(start) or number(text) is not None
    return f"'{text}" if start.startswith(("=", "+", "-", "@")) and not is_plain else text
