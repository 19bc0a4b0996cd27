"""A report as a list of plain blocks, and its Markdown and HTML. All text is escaped here, and nowhere else."""

import base64
import re
from dataclasses import dataclass, field

import jinja2


@dataclass
class Table:
    """:param bold: The (row, column) of each cell to stress."""

    headers: list[str]
    rows: list[list[str]]
    bold: set[tuple[int, int]] = field(default_factory=set)


@dataclass
class Figure:
    name: str
    description: str
    png: bytes

    @property
    def data_uri(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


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
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True)
    return pages.get_template("report.html").render(title=title, sections=sections)


def to_markdown(title: str, sections: list[Section]) -> str:
    parts = [f"# {_escaped(title)}"]
    for section in sections:
        parts.append(f"## {_escaped(section.title)}")
        for block in section.blocks:
            if isinstance(block, Table):
                parts.append(_markdown_table(block))
            elif isinstance(block, Figure):
                parts.append(f"![{_escaped(block.description)}]({block.name})")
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
