"""``sb3-attention bench``"""

import json
from collections.abc import Sequence
from typing import Any

from sb3_attention.bench import WARM_UP, bench
from sb3_attention.cli.common import make_parser, positive, print_table, progress_bar
from sb3_attention.registry import ALGORITHMS, PRECISIONS


def run(argv: Sequence[str]) -> None:
    parser = make_parser("bench")
    names = "names, classes such as my_nets.CBAM, or 'all' (default: asf san)"
    parser.add_argument("--policies", nargs="+", default=["asf", "san"], metavar="NAME", help=names)
    parser.add_argument("--env", default="MsPacmanNoFrameskip-v4", metavar="ID", help="default: %(default)s")
    parser.add_argument("--repeats", type=positive, default=5, help="timed updates for each policy (default: %(default)s)")
    parser.add_argument("--fast", action="store_true", help="as in train; the stock policy runs without it")
    parser.add_argument("--native-env", action="store_true", help="as in train")
    parser.add_argument("--precision", choices=PRECISIONS, help="as in train")
    parser.add_argument("--cuda-graphs", action="store_true", help="as in train")
    parser.add_argument("--device", default="auto", help="as in train")
    parser.add_argument("-params", "--hyperparams", nargs="+", metavar="KEY:VALUE", help="as in train, for every contender")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    args = parser.parse_args(argv)

    zoo_flags = ["--device", args.device, *(["-params", *args.hyperparams] if args.hyperparams else [])]
    given = {"--fast": args.fast, "--native-env": args.native_env, "--cuda-graphs": args.cuda_graphs}
    speed_flags = [flag for flag, is_on in (given | {f"--precision={args.precision}": args.precision}).items() if is_on]
    policies = [each for name in args.policies for each in (ALGORITHMS["ppo"].networks if name == "all" else [name])]
    with progress_bar("Training") as on_progress:
        result = bench(policies, args.env, args.repeats, zoo_flags, speed_flags, on_progress)
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        _show(result)


def _setup(row: dict[str, Any]) -> str:
    graphs = row["cuda_graphs"]
    words = ["native" if row["native_env"] else "zoo", row["precision"], *(["buffer"] if row["device_buffer"] else [])]
    return ", ".join(words + (["graphs"] if len(graphs) > 1 else [f"{name} graph" for name in graphs]))


def _show(result: dict[str, Any]) -> None:
    rows = [
        [
            row["policy"],
            _setup(row),
            f"{max(row['errors'].values()):.0e}" if row["errors"] else "",
            f"{row['steps_per_second']:.0f}",
            f"{row['ratio']:.2f}",
            f"{row['ratio_min']:.2f}-{row['ratio_max']:.2f}",
            f"{row['rollout_seconds']:.2f}",
            f"{row['update_seconds']:.2f}",
            f"{row['peak_memory_mb']:.0f}",
        ]
        for row in result["results"]
    ]
    machine = result["hardware"]
    print(f"PPO on {result['env']}: medians of {result['repeats']} interleaved rounds, after {WARM_UP} to warm up.")
    print_table(["Policy", "Setup", "Error", "Steps/s", "x stock", "Range", "Rollout s", "Update s", "Peak MB"], rows, "right")
    print("Error is the largest relative difference from the plain form, in outputs, gradients and minibatches.")
    print(
        f"{machine['cpu']} {'with' if machine['cpu_bf16'] else 'without'} bfloat16, {machine['threads']} thread(s), "
        f"device {machine['device']}, torch {machine['versions']['torch']}"
    )
