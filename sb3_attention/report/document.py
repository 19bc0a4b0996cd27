"""A report as a list of plain blocks, and its Markdown and HTML. Text is escaped here or in latex.py, and nowhere else."""

import base64
import re
from dataclasses import dataclass, field

import jinja2

from sb3_attention.report.latex import to_latex

_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("sb3_attention.report"), autoescape=True, trim_blocks=True)
PHONE = "phone"
_MEDIA_TYPES = {PHONE: "image/svg+xml", "tex": "application/x-tex", "pdf": "application/pdf", "svg": "image/svg+xml"}


@dataclass
class Table:
    """
    :param name: Of its file, without the suffix.
    :param caption: All that a reader needs to understand it, since it may go into a paper alone.
    :param bold: The (row, column) of each cell to stress.
    """

    name: str
    caption: str
    headers: list[str]
    rows: list[list[str]]
    bold: set[tuple[int, int]] = field(default_factory=set)

    @property
    def files(self) -> dict[str, bytes]:
        return {"tex": to_latex(self.name, self.caption, self.headers, self.rows, self.bold).encode(errors="replace")}


@dataclass
class Figure:
    """:param files: The picture by suffix: ``png``, ``pdf`` and ``svg``. ``PHONE`` is a narrow SVG, for the page alone."""

    name: str
    description: str
    caption: str
    files: dict[str, bytes]


@dataclass
class Section:
    """
    :param blocks: A string is a paragraph, and a list of strings is a list.
    :param summary: Whether the terminal shows it too.
    """

    title: str
    blocks: list[str | list[str] | Table | Figure]
    summary: bool = False


def to_html(title: str, sections: list[Section]) -> str:
    return _PAGES.get_template("report.html").render(title=title, sections=sections, data_uri=_data_uri)


def _data_uri(block: Table | Figure, suffix: str) -> str:
    return f"data:{_MEDIA_TYPES[suffix]};base64,{base64.b64encode(block.files[suffix]).decode()}"


def to_markdown(title: str, sections: list[Section]) -> str:
    parts = [f"# {_escaped(title)}"]
    for section in sections:
        parts.append(f"## {_escaped(section.title)}")
        for block in section.blocks:
            if isinstance(block, Table):
                parts += [_line(block.caption), _markdown_table(block)]
            elif isinstance(block, Figure):
                parts += [_line(block.caption), f"![{_escaped(block.description)}]({block.name}.png)"]
            elif isinstance(block, list):
                parts.append("\n".join(f"- {_line(item)}" for item in block))
            else:
                parts.append(_line(block))
    return "\n\n".join(parts) + "\n"


def _markdown_table(table: Table) -> str:
    rows = [
        [f"**{_escaped(cell)}**" if (down, across) in table.bold else _escaped(cell) for across, cell in enumerate(row)]
        for down, row in enumerate(table.rows)
    ]
    rule = ["---", *["--:"] * (len(table.headers) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [map(_escaped, table.headers), rule, *rows])


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$#]|(?<=www)\.|:(?=//)", r"\\\g<0>", " ".join(text.split()))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _line(text: str) -> str:
    """At the start of a line, a dash or a number could open a list."""
    return re.sub(r"^(\d*)([-+=]|[.)](?= ))", r"\1\\\2", _escaped(text))
