"""Sheets as LaTeX tables that pdflatex compiles, whatever their names hold."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from dgbench.reports.comparison import CONFIDENCE, LEAST_SEEDS
from dgbench.reports.records import counted, unused_name
from dgbench.reports.sheet import Entry, Line, Sheet

_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\`{}"},
    # After a line's end, these would be read as its options.
    **{"[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "−": "$-$", "×": r"$\times$", "α": r"$\alpha$", "μ": r"$\mu$", "σ": r"$\sigma$"},
    "✓": r"\ifdefined\checkmark\checkmark\else$\surd$\fi{}",
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_TEST = "paired t-test, corrected by Benjamini-Hochberg"
#: In characters: the notes that fit under a table on its page, and the width of one column of two.
_ROOM_FOR_NOTES, _COLUMN_WIDTH = 700, 55
_PLACES = {1: r"\textbf", 2: r"\underline"}


def latex_tables(sheets: Sequence[Sheet], bare: bool) -> list[str]:
    """Each can stand in a file of its own. A bare one is only the tabular, with the rest in comments."""
    tables: dict[str, str] = {}
    for sheet in sheets:
        label = unused_name("-".join(re.findall("[a-z0-9]+", sheet.title.lower())), tables)
        shown = _without_seeds(sheet).displayed()
        tables[label] = _bare(shown) if bare else _table(shown, label)
    return list(tables.values())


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


def _without_seeds(sheet: Sheet) -> Sheet:
    """The caption counts them, if all lines have equally many."""
    if sheet.header[-1] != "seeds" or len({line.entries[-1].text for line in sheet.lines if not line.is_aside}) > 1:
        return sheet
    lines = [replace(line, entries=line.entries[:-1]) for line in sheet.lines]
    return replace(sheet, header=sheet.header[:-1], groups=sheet.groups[:-1], lines=lines)


def _caption(sheet: Sheet) -> str:
    parts, places = [sheet.sentences], sheet.places
    if sheet.is_tested:
        has_a_star = any((entry.brief or "").endswith("*") for line in sheet.lines for entry in line.entries)
        which = "A star marks a difference that" if has_a_star else "No difference"
        parts.append(f"{which} is significant at {1 - CONFIDENCE:.0%} ({_TEST}).")
    elif sheet.explanations:
        parts.append(f"Differences are not tested, which takes {LEAST_SEEDS} seeds that differ.")
    if 1 in places:
        parts.append("The best is bold, and the second underlined." if 2 in places else "The best is bold.")
    return escaped(" ".join(parts))


def _notes(sheet: Sheet) -> list[str]:
    """The caption explains the differences."""
    return [escaped(note) for note in sheet.notes if note not in sheet.explanations]


def _bare(sheet: Sheet) -> str:
    comments = [r"Needs \usepackage{booktabs}.", escaped(sheet.caption), _caption(sheet), *_notes(sheet)]
    return "".join(f"% {comment}\n" for comment in comments) + _tabular(sheet) + "\n"


def _table(sheet: Sheet, label: str) -> str:
    notes, kind = _notes(sheet), "table*" if _width(sheet) > _COLUMN_WIDTH else "table"
    fitting = sum(total <= _ROOM_FOR_NOTES for total in accumulate(map(len, notes)))
    more = [f"{counted(len(notes) - fitting, 'further note')}: see the comments in this table's source."]
    # A path or a command has no spaces to break at.
    shown = re.sub(r"(/|\\_|,(?=\S)|=)", r"\1\\allowbreak{}", " ".join(notes[:fitting] + more * (fitting < len(notes))))
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}.",
            f"% {escaped(sheet.caption)}",
            *(f"% {note}" for note in notes[fitting:]),
            rf"\begin{{{kind}}}",
            r"\centering",
            rf"\caption{{{_caption(sheet)}}}\label{{tab:{label}}}\smallskip",
            # It shrinks only if it is too wide.
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            _tabular(sheet) + "}",
            *([rf"\par\smallskip{{\footnotesize\raggedright {shown}\par}}"] if notes else []),
            f"\\end{{{kind}}}\n",
        ]
    )


def _width(sheet: Sheet) -> int:
    rows = [
        sheet.below_spans,
        *([line.label, *(each.brief or each.text for each in line.entries)] for line in sheet.lines),
    ]
    return sum(2 + max(map(len, column)) for column in zip(*rows, strict=True))


def _tabular(sheet: Sheet) -> str:
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{('l' * sheet.name_columns).ljust(len(sheet.header), 'c')}}}",
            r"\toprule",
            *_spans(sheet),
            " & ".join(map(_heading, sheet.below_spans)) + r" \\",
            r"\midrule",
            *_lines(sheet),
            r"\bottomrule",
            r"\end{tabular}",
        ]
    )


def _spans(sheet: Sheet) -> list[str]:
    cells, rules, first = [], [], 1
    for name, width in sheet.spans:
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{escaped(name)}}}" if name else " & " * (width - 1))
        rules += [rf"\cmidrule(lr){{{first}-{first + width - 1}}}"] if name else []
        first += width
    return [" & ".join(cells) + r" \\", "".join(rules)] if cells else []


def _lines(sheet: Sheet) -> Iterator[str]:
    """Where two columns name a line, the first is written once for each block."""
    above = None
    for line in sheet.lines:
        is_repeated = sheet.name_columns > 1 and line.label == above
        if sheet.name_columns > 1 and above and not (is_repeated or line.is_aside):
            yield r"\addlinespace"
        yield _line(replace(line, label="") if is_repeated else line)
        above = above if line.is_aside else line.label


def _line(line: Line) -> str:
    texts = [escaped(line.label), *map(_entry, line.entries)]
    if line.is_aside:
        texts = [rf"\textit{{{text}}}" if text else "" for text in texts]
    # The braces keep a leading parenthesis from being read as an option of the rule above.
    start = r"\quad " if line.is_aside else "{}" if line.label.startswith("(") else ""
    return start + " & ".join(texts) + r" \\"


def _heading(name: str) -> str:
    """Domains that are held out together are stacked, or a table of many such sets would be too wide to read."""
    lines = r"\\{}+".join(map(escaped, name.split("+")))
    return rf"\shortstack{{{lines}}}" if "+" in name else lines


def _entry(entry: Entry) -> str:
    text = re.sub(r"(?<![\w.])-(?=\d)", "−", entry.brief or entry.text)
    mean, plus_minus, spread = map(escaped, text.partition(" ± "))
    if entry.place:
        mean = f"{_PLACES[entry.place]}{{{mean}}}"
    return rf"{mean}\,{{\scriptsize{plus_minus}{spread}}}" if spread else mean.replace("{*}", "$^*$")
