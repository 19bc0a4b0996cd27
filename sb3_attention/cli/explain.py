"""``sb3-attention explain``"""

import contextlib
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from sb3_attention.cli import agent
from sb3_attention.cli.common import make_parser, positive, progress_bar
from sb3_attention.registry import METHODS, normalise_name


def run(argv: Sequence[str]) -> None:
    parser = make_parser("explain")
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run folder or a model's zip file; the first plays, the others watch")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help=".png, .pdf, .svg, .gif, .mp4, .html or .npz")
    add("--method", type=normalise_name, choices=METHODS, help="default: hires-cam on images, attention on vectors")
    add("--steps", type=positive, help="steps to play (default: one episode, up to 3,000; .html holds 10,000, .npz 2,000)")
    add("--frames", type=positive, help="steps that a .png, .pdf or .svg shows, at most 50")
    add("--at", type=int, nargs="+", metavar="STEP", help="the steps that it shows, counted from 0")
    add("--stride", type=positive, metavar="N", help="show steps this far apart, in a picture or a video")
    add("--fps", type=float, help="frames a second in a .gif or an .mp4 (default: 15 for images, a scene's own, else 25)")
    add("--cmap", metavar="NAME", help="a matplotlib colour map, or red for the papers' overlay (default: viridis)")
    add("--opacity", type=float, help="of a map's peak over a frame, from 0 to 1 (default: 0.6; 0.85 on a grid; 1 for red)")
    add("--action", help="the action to explain, by name or index, or taken (default: the likeliest)")
    add("--actions", nargs="+", metavar="ACTION", help="several actions to draw side by side")
    add("--head", type=int, metavar="N", help="draw one head of the attention, counted from 0 (default: their mean)")
    add("--target", choices=["action", "value"], default="action", help="explain the action or the value estimate")
    add("--layer", help="the layer for grad-cam and hires-cam, or the attention to draw, by the end of its name")
    add("--n-frames", type=positive, metavar="N", help="frames in an observation, if the environment stacks them itself")
    add("--per-frame", action="store_true", help="with perturbation: a map for each of the stacked frames")
    add("--colour", "--color", action="store_true", help="draw over the full-colour screen")
    add("--difference", action="store_true", help="with attention: each action's weights minus their mean")
    add("--table", action="store_true", help="where objects are marked on the screen, also draw the table of their rows")
    add("--key", help="draw only this key of a Dict observation (default: every key)")
    add("--action-names", nargs="+", metavar="NAME", help="a name for each action")
    add("--state-names", nargs="+", metavar="NAME", help="a name for each input of a vector, or each column of a table")
    add("--row-names", nargs="+", metavar="NAME", help="a name for each row of an observation with two axes")
    agent.add_flags(parser, marks=True)
    args = parser.parse_args(argv)

    from sb3_attention.explain import record_to
    from sb3_attention.explain.panels import Options
    from sb3_attention.pictures.episode import check_file
    from sb3_attention.pictures.style import FigureStyle

    style, options = ({field.name: getattr(args, field.name) for field in fields(each)} for each in (FigureStyle, Options))
    check_file(args.output, args.steps, FigureStyle(**style))
    models, envs, deterministic = zip(*(agent.load(path, args, render=True) for path in args.runs), strict=True)
    options |= {"labels": agent.labels(args.runs, models), "deterministic": deterministic[0], "use_masking": args.use_masking}
    with contextlib.ExitStack() as stack, progress_bar("Explaining") as on_progress:
        for env in envs:
            stack.callback(env.close)
        record_to(args.output, models, envs, args.steps, seed=args.seed, on_progress=on_progress, **style, **options)
    print(f"Wrote {args.output}")
