"""What a column's name says of it."""

import re

from qperceptron.data.columns import Column

LABEL_NAMES = ("label", "labels", "class", "target", "y")
IDENTIFIER = re.compile(
    r"(.* )?(id|uuid|uid)|(shot|run|trial|rep|repetition|sample|row|record|serial|batch|block|session|job|"
    r"task|seed|subject|patient|experiment) ?(id|no|nr|num|number|index|idx|names|#)?"
)
NUMBERING = re.compile("#|no|nr|index|idx")
DATE = re.compile(r"(.* )?(date|datetime|timestamp|time stamp)")
TIME = re.compile(r"t|ts|.*(time|elapsed|clock|stamp).*|.* at|(milli)?sec(ond)?s?|ms|minutes?|hours?")
LABEL_LIKE = re.compile(r"(.* )?(labels?|class|target)( .*)?|y")
SHOTS = re.compile(r"(n|num|number of|total|shot)? ?(counts?|shots|occurrences?|hits)|multiplicity")
COUNT = re.compile(
    SHOTS.pattern + r"|n|p|probs?|freqs?|weights?|(probabilit|frequenc)(y|ies)|fraction|percent(age)?"
)
REMARKS = re.compile("remarks?|comments?|notes")
SITE = re.compile(r".|.*\d")


def is_called(column: Column, pattern: re.Pattern[str]) -> bool:
    """Names are compared as words in lower case: SampleID is "sample id"."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_.:-]+", " ", column.name or "").strip().lower()
    return bool(pattern.fullmatch(words))


def identifies(column: Column) -> bool:
    """Whether the name marks an identifier, and the cells agree. pandas and R leave row numbers unnamed."""
    if column.name == "" or (column.name or "").startswith("Unnamed: 0"):
        return column.is_whole and not column.holds_bit_strings
    is_varied = 2 * len(column.values) > len(column.cells)
    is_named = is_called(column, IDENTIFIER) or (is_called(column, NUMBERING) and is_varied)
    return is_named and column.is_whole and not column.is_binary and not column.holds_bit_strings
