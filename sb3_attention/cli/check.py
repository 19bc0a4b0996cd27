"""``sb3-attention check``"""

import json
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from sb3_attention.cli.common import add_agent_flags, make_parser, positive, progress_bar


def run(argv: Sequence[str]) -> None:
    parser = make_parser("check")
    parser.add_argument("run", metavar="RUN", help="a run folder or a model's zip file")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    parser.add_argument("--samples", type=positive, default=100, help="observations to compare on, 2 to 2,000 (default: 100)")
    parser.add_argument("--episodes", type=positive, default=10, help="episodes behind each return, 2 to 200 (default: 10)")
    parser.add_argument("--max-steps", type=positive, default=5000, help="where an episode is cut short (default: 5,000)")
    parser.add_argument("--key", help="the key of a Dict observation")
    add_agent_flags(parser)
    args = parser.parse_args(argv)
    if not (2 <= args.samples <= 2000 and 2 <= args.episodes <= 200):
        parser.error("--samples must be from 2 to 2,000, and --episodes from 2 to 200")

    from sb3_attention.explain.checks import check
    from sb3_attention.zoo.agent import Agent

    agent = Agent.load(args.run, args.env)
    with progress_bar("Checking") as on_progress:
        result = check(agent, args.samples, args.episodes, args.max_steps, args.seed, args.key, on_progress)
    print(json.dumps(result, indent=2) if args.json else "\n".join(_in_words(result)))


def _in_words(result: dict[str, Any]) -> Iterator[str]:
    from sb3_attention.explain.checks import ALIKE, SMALL_CHANGE
    from sb3_attention.explain.weights import KNOCK_OUTS

    yield f"{result['policy']} on {result['env']}, from {result['samples']} observations. Brackets hold 95% intervals."
    yield "\nDoes deleting what a map marks change the decision more than deleting at random?"
    curves = {method: found for method, found in result["methods"].items() if "area" in found}
    random = next((found["random_curve"] for found in curves.values()), None)
    if random is None:
        yield "  This observation has no parts to delete."
    else:
        yield f"  {'deleted':<14}" + "".join(f"{fraction:>6.0%}" for fraction in result["fractions"])
        yield f"  {'random':<14}" + "".join(f"{change:>6.2f}" for change in random)
    for method, found in curves.items():
        gain = found["area_over_random"]
        answer = "yes" if gain["low"] > 0 else "no, less" if gain["high"] < 0 else "no detectable difference"
        curve = "".join(f"{change:>6.2f}" for change in found["deletion_curve"])
        yield f"  {method:<14}{curve}   {answer}: area {_signed(gain, 3)}"
    if random is not None and random[-1] < SMALL_CHANGE:
        yield f"  Deleting everything moves the decision by only {random[-1]:.3f}."
        yield "  This agent acts much the same whatever it sees, so no map explains much."

    yield "\nWould any untrained network give the same map? (A no does not prove that it shows learning.)"
    for method, found in result["methods"].items():
        correlation = found["untrained_correlation"]
        if correlation is None:
            yield f"  {method:<14}cannot tell: the maps are flat"
        else:
            answer = "much the same, so it says more of the input than of the agent" if correlation > ALIKE else "no"
            yield f"  {method:<14}{answer} (rank correlation {correlation:.2f})"

    if result["knock_outs"]:
        intact = statistics.mean(result["returns"])
        yield f"\nWhat happens without the attention? With it, {result['episodes']} episodes return {intact:.1f} on average."
    for name, found in result["knock_outs"].items():
        yield f"  With {KNOCK_OUTS[name]},"
        change = _signed(found["return_change"], 1)
        yield f"    the decision moves by {found['decision_change']:.3f}, and the return by {change}."
    yield f"\nDoes this agent use its attention? {result['verdict']}"


def _signed(interval: dict[str, float], digits: int) -> str:
    return f"{interval['mean']:+.{digits}f} [{interval['low']:+.{digits}f}, {interval['high']:+.{digits}f}]"
