"""Sheets as LaTeX tables that pdflatex compiles, whatever their names hold."""

import re
import unicodedata
from collections.abc import Sequence

from dgbench.reports.labels import unused_name
from dgbench.reports.layout.sheet import Entry, Line, Sheet

_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"},
    # After a line's end, these would be read as its options.
    **{"[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "−": "$-$", "×": r"$\times$", "α": r"$\alpha$", "μ": r"$\mu$", "σ": r"$\sigma$"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_PLACES = {1: r"\textbf", 2: r"\underline"}


def as_latex(sheets: Sequence[Sheet]) -> str:
    tables: dict[str, str] = {}
    for sheet in sheets:
        label = unused_name("-".join(re.findall("[a-z0-9]+", sheet.title.lower())), tables)
        tables[label] = _table(sheet, label)
    return "% Needs \\usepackage{booktabs,graphicx}.\n" + "\n".join(tables.values())


def escaped(text: str) -> str:
    """A character that pdflatex's default fonts lack is shown by its code point."""
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split())))).replace("--", "-{}-")


def _character(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if " " <= character <= "~":
        return character
    base, *marks = list(unicodedata.normalize("NFD", character))
    if base.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"(U+{ord(character):04X})"


def _table(sheet: Sheet, label: str) -> str:
    marked = any(entry.place for line in sheet.lines for entry in line.entries)
    caption = f"{sheet.title}. {sheet.caption}"
    if marked:
        caption += " Best in bold, second underlined."
    notes = [rf"\par\smallskip\raggedright\footnotesize {escaped(note)}" for note in sheet.notes]
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escaped(caption)}}}\label{{tab:{label}}}\smallskip",
            # It shrinks only if it is too wide.
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}",
            r"\toprule",
            " & ".join(map(_heading, sheet.header)) + r" \\",
            r"\midrule",
            *map(_line, sheet.lines),
            r"\bottomrule",
            r"\end{tabular}}",
            *notes,
            "\\end{table}\n",
        ]
    )


def _line(line: Line) -> str:
    texts = [escaped(line.label), *map(_entry, line.entries)]
    if line.is_aside:
        texts = [rf"\textit{{{text}}}" if text else "" for text in texts]
    # The braces keep a leading parenthesis from being read as an option of the rule above.
    return (r"\quad " if line.is_aside else "{}") + " & ".join(texts) + r" \\"


def _heading(name: str) -> str:
    """Domains that are held out together are stacked, or a table of many such sets would be too wide to read."""
    lines = r"\\{}+".join(map(escaped, name.split("+")))
    return rf"\shortstack[r]{{{lines}}}" if "+" in name else lines


def _entry(entry: Entry) -> str:
    text = escaped(re.sub(r"-(?=\d+\.)", "−", entry.text))
    return f"{_PLACES[entry.place]}{{{text}}}" if entry.place else text
