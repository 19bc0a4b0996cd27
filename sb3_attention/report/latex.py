"""A table as LaTeX, ready for ``\\input``."""

import re
from collections.abc import Container, Sequence

# A float cannot break across pages.
_ROWS_PER_PAGE = 40
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After the end of a row, [ and * would be read as its options.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
    }
)


def to_latex(
    name: str, caption: str, headers: Sequence[str], rows: Sequence[Sequence[str]], bold: Container[tuple[int, int]]
) -> str:
    """It shrinks to the width of the text if it is wider. A long table goes on in further floats."""
    body = [
        _row(
            [rf"\textbf{{{_escaped(cell)}}}" if (down, across) in bold else _escaped(cell) for across, cell in enumerate(row)]
        )
        for down, row in enumerate(rows)
    ]
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for start in range(0, len(body), _ROWS_PER_PAGE):
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{Table~\ref{{tab:{name}}}, continued.}}"
            if start
            else rf"\caption{{{_escaped(caption)}}}\label{{tab:{name}}}",
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(headers) - 1)}}}",
            r"\toprule",
            _row([_escaped(header) for header in headers]),
            r"\midrule",
            *body[start : start + _ROWS_PER_PAGE],
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    text = " ".join(text.split()).translate(_ESCAPES)
    # A sign is a minus, and two hyphens are no dash.
    return re.sub(r"-(?=-)", "-{}", re.sub(r"(?<![\w-])-(?=\d)", "$-$", text))
