"""``sb3-attention evaluate``"""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from sb3_attention.cli import agent
from sb3_attention.cli.common import make_parser, positive, progress_bar
from sb3_attention.errors import InputError
from sb3_attention.runs.folder import find_run_folders


def run(argv: Sequence[str]) -> None:
    parser = make_parser("evaluate")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run folder, a folder of runs, or a model's zip file")
    parser.add_argument("--steps", type=positive, default=150_000, help="steps to play (default: the zoo's 150,000)")
    agent.add_flags(parser)
    args = parser.parse_args(argv)

    from sb3_attention.loading.evaluation import evaluate, save_evaluation

    failures = []
    for path in (path for given in args.runs for path in list(find_run_folders(Path(given))) or [given]):
        try:
            model, env, deterministic = agent.load(path, args)
            with contextlib.closing(env), progress_bar("Playing") as on_progress:
                result = evaluate(model, env, args.steps, deterministic, args.seed, on_progress, args.use_masking)
            score = f"{result['mean']:.2f} ± {result['std']:.2f} (standard deviation) over {result['episodes']} episode(s)"
            if successes := result.get("successes"):
                score += f", success rate {result['success_rate']:.1%} of {len(successes)}"
            print(f"{path}: {score}", flush=True)
            saved = save_evaluation(Path(path), result, agent.as_trained(args))
            print(f"  Stored in {saved}, in place of any earlier evaluation")
        except (InputError, OSError) as error:
            failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    if failures:
        raise InputError("\n".join(failures))
