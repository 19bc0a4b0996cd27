"""``sb3-attention report``"""

from collections.abc import Sequence
from pathlib import Path

from sb3_attention.cli.common import console, make_parser, positive, print_table
from sb3_attention.registry import PUBLISHED, normalise_name
from sb3_attention.report.document import Section, Table

MAX_ITEMS = 15


def run(argv: Sequence[str]) -> None:
    parser = make_parser("report")
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        metavar="[LABEL=]PATH",
        help="a folder with monitor files, TensorBoard, progress.csv or evaluations.npz at any depth, or an episodes.csv.gz",
    )
    add("-o", "--output", type=Path, default=Path("report"), metavar="DIR", help="default: %(default)s")
    add("--metric", default="r", metavar="NAME", help="score this monitor column or logged scalar (default: the return)")
    add("--baseline", metavar="LABEL", help="the method to compare the others with (default: the one without attention)")
    add("--published", action="append", default=[], type=normalise_name, choices=PUBLISHED, help="add its figures; repeatable")
    add("--steps", type=positive, help="score the runs at this step (default: the shortest run's end)")
    add("--env", action="append", default=[], metavar="ID[=PATH]", help="for logs that name no environment; repeatable")
    add("--label", default="", help="the method of runs that have no zoo records (default: their folders' names)")
    args = parser.parse_intermixed_args(argv)
    if not (args.paths or args.published):
        parser.error("give a folder of logs, or --published")

    from sb3_attention.report.write import write_report

    options = args.baseline, args.published, args.steps, args.env, args.label, args.metric
    show(write_report(args.paths, args.output, *options), args.output)


def show(sections: list[Section], output: Path) -> None:
    """The summary in the terminal."""
    out = console()
    for section in (section for section in sections if section.summary):
        out.print(f"\n{section.title}", style="bold")
        for block in section.blocks:
            if isinstance(block, Table):
                out.print(block.caption, soft_wrap=True)
                print_table(block.headers, block.rows, "right")
            elif isinstance(block, list):
                out.print("\n".join(f"- {item}" for item in block[:MAX_ITEMS]), soft_wrap=True)
                if len(block) > MAX_ITEMS:
                    out.print(f"- and {len(block) - MAX_ITEMS} more, in the report")
            elif isinstance(block, str):
                out.print(block, soft_wrap=True)
    files = "with its tables as LaTeX and its plots as PDF and SVG beside it"
    out.print(f"\nWrote {output / 'report.html'}, {files}", soft_wrap=True)
