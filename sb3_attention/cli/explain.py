"""``sb3-attention explain``"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from sb3_attention.cli.common import add_agent_flags, make_parser, positive, progress_bar
from sb3_attention.registry import METHODS, normalise_name

MAX_FRAMES = 50


def run(argv: Sequence[str]) -> None:
    parser = make_parser("explain")
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder or a model's zip file; the first plays, the others watch")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help=".png, .gif, .mp4, .html or .npz")
    add("--method", type=normalise_name, choices=METHODS, help="default: grad-cam on images, attention on vectors")
    add("--steps", type=positive, help="steps to play (default: up to one episode; at most 1,000 for .html, 2,000 for .npz)")
    add("--frames", type=positive, help=f"steps that a .png shows, at most {MAX_FRAMES}")
    add_agent_flags(parser)
    add("--action", help="the action to explain, by name or index (default: the likeliest)")
    add("--target", choices=["action", "value"], default="action", help="explain the action or the value estimate")
    add("--per-frame", action="store_true", help="with perturbation: a map for each of the stacked frames")
    add("--colour", "--color", action="store_true", help="draw over the full-colour screen")
    add("--difference", action="store_true", help="with attention on ASF: each action's gates minus their mean")
    add("--key", help="the key of a Dict observation")
    add("--action-names", nargs="+", metavar="NAME", help="a name for each action")
    add("--state-names", nargs="+", metavar="NAME", help="a name for each input of a vector")
    args = parser.parse_args(argv)
    if (args.frames or 0) > MAX_FRAMES:
        parser.error(f"a picture shows at most {MAX_FRAMES} frames; write a .gif or an .mp4 for more")
    args.method = args.method or ("perturbation" if args.per_frame else "attention" if args.difference else None)

    from sb3_attention.explain.outputs import check_output, explain
    from sb3_attention.explain.views import Options
    from sb3_attention.zoo.agent import Agent

    check_output(args.output, args.steps)
    options = Options(**{field.name: getattr(args, field.name) for field in dataclasses.fields(Options)})
    agents = [Agent.load(path, args.env) for path in args.runs]
    with progress_bar("Explaining") as on_progress:
        explain(agents, args.output, options, args.steps, args.seed, args.frames, on_progress)
    print(f"Wrote {args.output}")
