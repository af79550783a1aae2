"""Fill api.md from the docstrings. To add an entry, give it a heading there and run this."""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
ENTRY = re.compile(r"^(#{3,4} `([\w.]+)`)\n.*?(?=^#|\Z)", re.MULTILINE | re.DOTALL)
WIDTH = 110


def default_text(value):
    """A plain value as it is typed. Anything else is given by its class, since its repr may hold a path."""
    if isinstance(value, tuple):
        return f"({', '.join(map(default_text, value))}{',' * (len(value) == 1)})"
    if value is None or isinstance(value, str | int | float):
        return f'"{value}"' if isinstance(value, str) else f"{value:.4g}" if isinstance(value, float) else str(value)
    return f"{type(value).__name__}(...)" if dataclasses.is_dataclass(value) else "..."


def signature(name, found):
    words = []
    for each in inspect.signature(found).parameters.values():
        # A recipe's task chooses its class, and its checksums are filled in.
        is_implied = name.endswith("Recipe") and each.name in ("task", "checksums")
        if each.name == "self" or each.name.startswith("_") or is_implied:
            continue
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        words.append(stars + each.name + ("" if each.default is each.empty else f"={default_text(each.default)}"))
    lines = [f"{name}("]
    for word in words:
        if len(lines[-1] + word) > WIDTH:
            lines[-1:] = [lines[-1].rstrip(), "    "]
        lines[-1] += f"{word}, "
    return "\n".join(lines).removesuffix(", ") + ")"


def as_markdown(docstring):
    """Google's sections become lists."""
    text = re.sub(r"\n {8,}", " ", docstring.replace("``", "`"))
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.MULTILINE)
    return re.sub(r"^ {4}(\*{0,2}\w+): ", r"- `\1`: ", text, flags=re.MULTILINE)


def entry(match):
    found = pkgutil.resolve_name(f"crispflow.{match[2]}")
    has_signature = callable(found) and not (isinstance(found, type) and issubclass(found, Exception | dict))
    call = f"```text\n{signature(match[2].rpartition('.')[2], found)}\n```\n\n" if has_signature else ""
    return f"{match[1]}\n\n{call}{as_markdown(inspect.getdoc(found))}\n\n"


def filled(page):
    return ENTRY.sub(entry, page).rstrip() + "\n"


if __name__ == "__main__":
    PAGE.write_text(filled(PAGE.read_text("utf-8")), "utf-8")
