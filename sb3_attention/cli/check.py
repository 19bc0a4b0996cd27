"""``sb3-attention check``"""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path

from sb3_attention.cli import agent
from sb3_attention.cli.common import make_parser, positive, progress_bar


def run(argv: Sequence[str]) -> None:
    parser = make_parser("check")
    parser.add_argument("run", metavar="RUN", help="a run folder or a model's zip file")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument("--samples", type=positive, default=100, help="observations to compare on, 2 to 2,000 (default: 100)")
    parser.add_argument("--episodes", type=positive, default=10, help="episodes behind each return, 2 to 200 (default: 10)")
    parser.add_argument("--max-steps", type=positive, default=5000, help="where an episode is cut short (default: 5,000)")
    parser.add_argument("--key", help="the key of a Dict observation")
    agent.add_flags(parser, marks=True)
    args = parser.parse_args(argv)

    from sb3_attention.explain.checks import check, check_sizes
    from sb3_attention.zoo.agent import locate

    sizes = (args.samples, args.episodes, args.max_steps)
    check_sizes(*sizes)
    model, env, deterministic = agent.load(args.run, args, n_envs=args.episodes)
    with contextlib.closing(env), progress_bar("Checking") as on_progress:
        result = check(model, env, *sizes, key=args.key, deterministic=deterministic, seed=args.seed, on_progress=on_progress)
    print(json.dumps(result.to_dict() | {"model": str(locate(Path(args.run))[1])}, indent=2) if args.json else result)
