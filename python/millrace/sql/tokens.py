"""SQL text in pieces, so that names can be told from what strings and comments hold."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping

NAME = r"`(?:[^`]|``)*`|[^\W\d]\w*"
COMMENT = r"--[^\n]*|/\*.*?\*/"
STRING = r"""[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
OF_FRAME = "\ud800([^\ud800]*)\ud800"  # Before a name, says which columns df["x"] meant. No user's text can hold it.
PATH = rf"(?:{OF_FRAME})?(?:(?:{NAME})\.)*(?:{NAME}|\*)"
TOKEN = re.compile(rf"{COMMENT}|{STRING}|{PATH}|\d[\w.]*|::|->|\S", re.DOTALL)
BEFORE_OPERANDS = {"AND", "OR", "NOT", "IS", "LIKE", "ILIKE", "RLIKE", "REGEXP", "DIV", "FROM", "COLLATE", "OVER"}
UNITS = {"YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND"}
INPUT_FILE = "input_file_name()"  # The name of a hidden column that a frame of files has.
ROW_NUMBER = "(count(1) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW) - 1)"
OWN_FUNCTIONS = {"input_file_name": f"`{INPUT_FILE}`", "monotonically_increasing_id": ROW_NUMBER}


def tokens_of(text: str) -> list[re.Match[str]]:
    return [token for token in TOKEN.finditer(text) if not token[0].startswith(("--", "/*"))]


def without_comments(text: str) -> str:
    return TOKEN.sub(lambda token: " " if token[0].startswith(("--", "/*")) else token[0], text).strip()


def as_expression(text: str) -> str:
    """A job's SQL expression, with no comments, and with the functions that only frames have written out."""
    calls = rf"(?i:({'|'.join(OWN_FUNCTIONS)}))\s*\(\s*\)|{TOKEN.pattern}"
    return re.sub(
        calls,
        lambda token: OWN_FUNCTIONS[token[1].lower()] if token[1] else token[0],
        without_comments(text),
        flags=re.DOTALL,
    )


def without_frames(text: str) -> str:
    """With df["x"] as the plain name x."""
    return re.sub(OF_FRAME, "", text)


def parts_of(token: str) -> list[str]:
    """Of a name such as a.`b c` or a.*, without quotes. Other tokens have none."""
    parts = re.findall(rf"{NAME}|\*", without_frames(token)) if re.fullmatch(PATH, token) else []
    return [part[1:-1].replace("``", "`") if part[0] == "`" else part for part in parts]


def names_in(text: str) -> set[str]:
    return {part.lower() for token in tokens_of(text) for part in parts_of(token[0])}


def with_paths_replaced(text: str, view_of: Callable[[str, str], str]) -> str:
    """With a view, from its format and its path, in place of each table such as delta.`/data/t`."""
    for before, token in reversed(list(itertools.pairwise(tokens_of(text)))):
        form, _, path = token[0].lower().partition(".")
        if before[0].upper() in ("FROM", "JOIN") and form in ("delta", "parquet", "json", "csv") and "/" in path:
            text = text[: token.start()] + view_of(form, parts_of(token[0])[-1]) + text[token.end() :]
    return text


def split_alias(text: str) -> tuple[str, list[str]]:
    """An expression without comments, and the names that end it, with AS or without."""
    found = tokens_of(text)
    words = [token[0].upper() for token in found]
    if words[-1:] == [")"] and "(" in words[2:]:
        opening = len(words) - 1 - words[::-1].index("(")
        if words[opening - 1] == "AS":
            names = [name for token in found[opening:] for name in parts_of(token[0])]
            return text[: found[opening - 1].start()].strip(), names
    if len(words) < 2 or not re.fullmatch(NAME, words[-1]):
        return text, []
    if words[-2] == "AS":
        return text[: found[-2].start()].strip(), parts_of(found[-1][0])
    follows_value = re.search(r"""[\w)\]`'"]$""", words[-2]) and words[-2] not in BEFORE_OPERANDS
    ends_interval = "INTERVAL" in words and words[-1].removesuffix("S") in UNITS
    if not follows_value or words[-1] == "END" or ends_interval:
        return text, []
    return text[: found[-1].start()].strip(), parts_of(found[-1][0])


def substituted(text: str, named: Mapping[str, str], positional: Iterable[str]) -> str:
    """With SQL in place of each :name and ?. A marker without a value stays, for the engine to refuse."""
    values = iter(positional)

    def replacement(token: re.Match[str]) -> str:
        return next(values, "?") if token[0] == "?" else named.get(token[1], token[0])

    return re.sub(rf"(?<![\w`)\]]):(\w+)|{TOKEN.pattern}", replacement, text, flags=re.DOTALL)
