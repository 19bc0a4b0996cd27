"""What ``check`` found, as figures and in words."""

import base64
import copy
import html
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sb3_attention.explain.evidence import CANNOT_TELL, NO, YES
from sb3_attention.explain.knock_outs import KNOCK_OUTS
from sb3_attention.paper import PaperFigure
from sb3_attention.pictures.findings import findings

# A change in the decision below this is called small, and a rank correlation above this is called alike.
SMALL_CHANGE, ALIKE = 0.05, 0.5
AREA_DIGITS = 3
# From these shares of a fixed pattern, attention is said to depend on the state hardly, and not at all.
MOSTLY_FIXED, FIXED = 0.9, 0.9995


@dataclass(frozen=True, repr=False)
class CheckResult:
    """Print it for the words of ``sb3-attention check``."""

    figures: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return copy.deepcopy(self.figures) | {"answer": self.answer, "verdict": self.verdict}

    @property
    def answer(self) -> str:
        """Whether the agent's return needs its attention: ``"yes"``, ``"no"`` or ``"cannot tell"``."""
        answers = {found["answer"] for found in self.figures["knock_outs"].values()}
        return YES if YES in answers else NO if answers == {NO} else CANNOT_TELL

    @property
    def verdict(self) -> str:
        """The answer, with its reason."""
        knock_outs = self.figures["knock_outs"]
        if not knock_outs:
            return "No attention layer was found at work. Mark yours with AttentionWeights, mark_attention or --attention."
        deciding = {name: found for name, found in knock_outs.items() if found["answer"] == self.answer}
        if self.answer == YES:
            return f"Yes: its return falls with {' and with '.join(KNOCK_OUTS[name].description for name in deciding)}."
        if self.answer == CANNOT_TELL:
            return f"Cannot tell: {self._reason(max(deciding.values(), key=lambda found: (found['cut'], found['unsteady'])))}"
        reason = self._reason(max(deciding.values(), key=lambda found: found["loss_that_matters"]))
        if max(found["decision_change"] for found in knock_outs.values()) >= SMALL_CHANGE:
            return f"No: without its attention it decides otherwise, but {reason}"
        return f"No sign of it: without its attention it decides much the same, and {reason}"

    def figure(self) -> PaperFigure:
        """The deletion curves and the changes of return, as a matplotlib figure."""
        return findings(self.figures, {name: knock_out.label for name, knock_out in KNOCK_OUTS.items()})

    def _repr_html_(self) -> str:
        """For notebooks."""
        picture = base64.b64encode(self.figure()._repr_png_()).decode()
        words = html.escape(repr(self), quote=False)
        return f'<img src="data:image/png;base64,{picture}" alt="The figures below, drawn"><pre>{words}</pre>'

    def __repr__(self) -> str:
        found = self.figures
        title = f"{found['policy']} on {found['env']}, from {found['samples']} observations."
        if found["key"] is not None:
            title += f" The maps are of the key {found['key']!r}."
        title += "\nBrackets hold 95% intervals, widened where returns were judged more than once."
        maps = [*self._deletion(), *self._deciding_row(), *self._untrained()]
        return "\n".join([title, *maps, *self._memory(), *self._fixed_share(), *self._returns()])

    def _reason(self, found: dict[str, Any]) -> str:
        """For a test of the return whose answer is not yes."""
        if found["cut"]:
            return (
                f"{found['cut']} episode(s) were cut at {self.figures['max_steps']:,} steps, counting the intact ones, so "
                "their returns are unknown. Raise --max-steps (or max_steps=), or give the environment a time limit."
            )
        if found["unsteady"]:
            return (
                "the intact agent scored otherwise before and after the test. If the environment changes as it is played, "
                "as with a curriculum or a bonus for novelty, use one that does not. If not, raise --max-episodes."
            )
        loss = f"{found['loss_that_matters']:.3g}" if found["loss_that_matters"] < 100 else f"{found['loss_that_matters']:.0f}"
        if found["answer"] == NO:
            return f"a loss of return of {loss} or more is ruled out."
        if not found["loss_that_matters"]:
            return "the agent's return is zero in every episode, so nothing says how large a loss would matter."
        return (
            f"{len(found['returns']):,} episodes neither show a loss of return nor rule out one of {loss}. "
            "For more, raise --max-episodes (or max_episodes=)."
        )

    def _change(self, found: dict[str, Any]) -> str:
        if found["return_change"] is None:
            return "an unknown amount"
        change = _signed(found["return_change"], return_digits(self.figures["returns"]))
        return f"{change} over {len(found['returns']):,} episodes"

    def _deletion(self) -> Iterator[str]:
        yield "\nDoes deleting what a map marks change the decision more than deleting at random?"
        curves = {method: found for method, found in self.figures["methods"].items() if "area" in found}
        if not curves:
            yield "  This observation has no parts to delete."
            return
        yield f"  {'deleted':<14}" + "".join(f"{fraction:>6.0%}" for fraction in self.figures["fractions"])
        yield f"  {'random':<14}" + "".join(f"{change:>6.2f}" for change in next(iter(curves.values()))["random_curve"])
        for method, found in curves.items():
            gain = found["area_over_random"]
            answer = {1: "yes", -1: "no, less", 0: CANNOT_TELL}[_sign(gain, AREA_DIGITS)]
            curve = "".join(f"{change:>6.2f}" for change in found["deletion_curve"])
            yield f"  {method:<14}{curve}   {answer}: area {_signed(gain, AREA_DIGITS)}"

    def _deciding_row(self) -> Iterator[str]:
        shares = {
            method: each["on_deciding_row"] for method, each in self.figures["methods"].items() if "on_deciding_row" in each
        }
        if shares:
            yield "\nHow often does a map's largest weight lie on the row that the environment says decides?"
        yield from (f"  {method:<14}{share:.0%}" for method, share in shares.items())

    def _memory(self) -> Iterator[str]:
        if not (found := self.figures.get("memory")):
            return
        yield f"\nHow far back does it look? Its weights lie {found['mean_age']:.1f} steps back on average."
        yield "  given the latest" + "".join(f"{horizon:>6}" for horizon in found["horizons"]) + " steps,"
        yield "  its choice moves" + "".join(f"{change:>6.2f}" for change in found["decision_changes"])
        too_few = [
            horizon
            for horizon, change in zip(found["horizons"], found["decision_changes"], strict=True)
            if change >= SMALL_CHANGE
        ]
        if found["window"] in too_few:
            yield f"  Through its later layers, it uses steps from before its window of {found['window']:,}."
        elif too_few:
            enough = min(2 * too_few[-1], found["window"])
            yield f"  It decides much the same given the latest {enough:,} steps, but not given {too_few[-1]:,}."
        else:
            yield "  On these observations, it decides much the same given the present step alone."
        if "on_deciding_step" in found:
            yield f"  Its largest weight lies on the step that decides {found['on_deciding_step']:.0%} of the time."

    def _fixed_share(self) -> Iterator[str]:
        if shares := self.figures["fixed_share"]:
            yield "\nDoes its attention depend on the state?"
        for name, share in shares.items():
            answer = "no" if share >= FIXED else "hardly" if share >= MOSTLY_FIXED else "yes"
            yield f"  {name:<13} {answer}: {share:.1%} of the weights' variance is a fixed pattern"

    def _untrained(self) -> Iterator[str]:
        if self.figures["methods"]:
            yield "\nWould any untrained network give the same map? (A no does not prove that it shows learning.)"
        for method, found in self.figures["methods"].items():
            correlation = found["untrained_correlation"]
            if correlation is None:
                yield f"  {method:<14}cannot tell: the maps are flat"
            else:
                answer = "much the same, so it says more of the input than of the agent" if correlation > ALIKE else "no"
                yield f"  {method:<14}{answer} (rank correlation {correlation:.2f})"

    def _returns(self) -> Iterator[str]:
        figures, digits = self.figures, return_digits(self.figures["returns"])
        way = "its best actions" if figures["deterministic"] else "sampled actions"
        mean = statistics.mean(figures["returns"])
        yield f"\nDoes it need to see? With {way}, {figures['episodes']:,} episodes return {mean:.{digits}f} on average."
        yield from self._test(figures["blind"], "shown observations from other moments, its return moves by")
        if figures["knock_outs"]:
            yield "\nDoes its return fall without the attention?"
        for name, found in figures["knock_outs"].items():
            yield f"  With {KNOCK_OUTS[name].description}:"
            moves = f"the decision moves by {found['decision_change']:.3f}, and the return by"
            yield from (f"  {line}" for line in self._test(found, moves))
        if not figures["paired"]:
            yield "\nThe episodes could not be paired: the environment does not repeat one from a seed. Intervals are wider."
        yield f"\nDoes this agent use its attention? {self.verdict}"

    def _test(self, found: dict[str, Any], what_moves: str) -> Iterator[str]:
        yield f"  {found['answer'].capitalize()}: {what_moves} {self._change(found)}."
        if found["answer"] != YES:
            reason = self._reason(found)
            yield f"  {reason[0].upper()}{reason[1:]}"


def return_digits(returns: list[float]) -> int:
    """One decimal, or three digits of a return below ten."""
    return max(1, 2 - math.floor(math.log10(max(map(abs, returns)) or 1)))


def _sign(interval: dict[str, float], digits: int) -> int:
    """Zero if the interval holds zero, or the effect is too small to print."""
    return (interval["low"] > 0) - (interval["high"] < 0) if round(interval["mean"], digits) else 0


def _signed(interval: dict[str, float], digits: int) -> str:
    return f"{interval['mean']:+.{digits}f} [{interval['low']:+.{digits}f}, {interval['high']:+.{digits}f}]"
