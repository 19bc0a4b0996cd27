"""``sb3-attention importance``"""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from sb3_attention.cli import agent
from sb3_attention.cli.common import make_parser, positive, progress_bar
from sb3_attention.errors import InputError
from sb3_attention.files import atomic

_MOST_ENVS = 20


def run(argv: Sequence[str]) -> None:
    parser = make_parser("importance")
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder or a model's zip file")
    add("-o", "--output", type=Path, metavar="FILE", help="also draw a bar chart, as .png, .pdf or .svg")
    add("--top", type=positive, default=20, metavar="N", help="inputs that the chart shows (default: %(default)s)")
    add("--episodes", type=positive, default=20, help="episodes for each input, 2 to 1,000 (default: %(default)s)")
    add("--max-steps", type=positive, help="cut episodes here; cut ones give no change of return (default: 100,000)")
    add("--key", help="rank the entries, columns or frames of this key of a Dict observation, in place of the keys")
    add("--state-names", nargs="+", metavar="NAME", help="a name for each input")
    agent.add_flags(parser)
    args = parser.parse_args(argv)

    from sb3_attention.explain.ranking import PROGRESS, check_sizes, importance
    from sb3_attention.pictures.episode import STILLS

    check_sizes(args.episodes, args.max_steps)
    if args.output and (args.output.suffix.lower() not in STILLS or args.output.is_dir()):
        raise InputError(f"Cannot write {args.output}. Name a file that ends in one of: {', '.join(STILLS)}.")
    model, env, deterministic = agent.load(args.run, args, n_envs=min(args.episodes, _MOST_ENVS))
    options = {name: getattr(args, name) for name in ("episodes", "max_steps", "key", "state_names", "use_masking", "seed")}
    with contextlib.closing(env), progress_bar("Ranking", PROGRESS) as on_progress:
        ranks = importance(model, env, deterministic=deterministic, on_progress=on_progress, **options)
    print(ranks)
    if args.output:
        with atomic(args.output) as partial:
            ranks.figure(args.top).savefig(partial)
        print(f"\nWrote {args.output}")
