"""What ``check`` found, as figures and in words."""

import base64
import copy
import html
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sb3_attention.explain.knock_outs import KNOCK_OUTS
from sb3_attention.paper import PaperFigure
from sb3_attention.pictures.findings import findings

# A change in the decision below this is called small, and a rank correlation above this is called alike.
SMALL_CHANGE, ALIKE = 0.05, 0.5
AREA_DIGITS = 3


@dataclass(frozen=True, repr=False)
class CheckResult:
    """Print it for the words of ``sb3-attention check``."""

    figures: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return copy.deepcopy(self.figures) | {"verdict": self.verdict}

    @property
    def verdict(self) -> str:
        """Whether the agent uses its attention."""
        knock_outs = self.figures["knock_outs"]
        if not knock_outs:
            return "None was found at work. Mark yours with AttentionWeights, mark_attention or --attention."
        if harmful := [KNOCK_OUTS[name] for name, found in knock_outs.items() if self._lowers_return(found)]:
            return f"Yes: its return falls with {' and with '.join(harmful)}."
        if max(found["decision_change"] for found in knock_outs.values()) >= SMALL_CHANGE:
            return "Partly: its attention changes its decisions, but these episodes show no clear loss of return without it."
        return "No sign of it: without its attention it decides much the same, and its return does not clearly fall."

    def figure(self) -> PaperFigure:
        """The deletion curves and the changes of return, as a matplotlib figure."""
        return findings(self.figures)

    def _repr_html_(self) -> str:
        """For notebooks."""
        picture = base64.b64encode(self.figure()._repr_png_()).decode()
        words = html.escape(repr(self), quote=False)
        return f'<img src="data:image/png;base64,{picture}" alt="The figures below, drawn"><pre>{words}</pre>'

    def __repr__(self) -> str:
        found = self.figures
        title = f"{found['policy']} on {found['env']}, from {found['samples']} observations. Brackets hold 95% intervals."
        return "\n".join([title, *self._deletion(), *self._deciding_row(), *self._untrained(), *self._returns()])

    @property
    def _return_digits(self) -> int:
        """One decimal, or three digits of a return below ten."""
        size = max(map(abs, self.figures["returns"])) or 1
        return max(1, 2 - math.floor(math.log10(size)))

    def _lowers_return(self, found: dict[str, Any]) -> bool:
        return _sign(found["return_change"], self._return_digits) < 0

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
            answer = {1: "yes", -1: "no, less", 0: "no detectable difference"}[_sign(gain, AREA_DIGITS)]
            curve = "".join(f"{change:>6.2f}" for change in found["deletion_curve"])
            yield f"  {method:<14}{curve}   {answer}: area {_signed(gain, AREA_DIGITS)}"

    def _deciding_row(self) -> Iterator[str]:
        shares = {
            method: each["on_deciding_row"] for method, each in self.figures["methods"].items() if "on_deciding_row" in each
        }
        if shares:
            yield "\nHow often does a map's largest weight lie on the row that the environment says decides?"
        yield from (f"  {method:<14}{share:.0%}" for method, share in shares.items())

    def _untrained(self) -> Iterator[str]:
        yield "\nWould any untrained network give the same map? (A no does not prove that it shows learning.)"
        for method, found in self.figures["methods"].items():
            correlation = found["untrained_correlation"]
            if correlation is None:
                yield f"  {method:<14}cannot tell: the maps are flat"
            else:
                answer = "much the same, so it says more of the input than of the agent" if correlation > ALIKE else "no"
                yield f"  {method:<14}{answer} (rank correlation {correlation:.2f})"

    def _returns(self) -> Iterator[str]:
        figures, digits = self.figures, self._return_digits
        way = "its best actions" if figures["deterministic"] else "sampled actions"
        mean = statistics.mean(figures["returns"])
        yield f"\nDoes it need to see? With {way}, {figures['episodes']} episodes return {mean:.{digits}f} on average."
        answer = "Yes" if self._lowers_return(figures["blind"]) else "No sign of it"
        change = _signed(figures["blind"]["return_change"], digits)
        yield f"  {answer}: shown observations from other moments, its return moves by {change}."
        if figures["knock_outs"]:
            yield "\nWhat happens without the attention?"
        for name, found in figures["knock_outs"].items():
            yield f"  With {KNOCK_OUTS[name]},"
            change = _signed(found["return_change"], digits)
            yield f"    the decision moves by {found['decision_change']:.3f}, and the return by {change}."
        yield f"\nDoes this agent use its attention? {self.verdict}"


def _sign(interval: dict[str, float], digits: int) -> int:
    """Zero if the interval holds zero, or the effect is too small to print."""
    return (interval["low"] > 0) - (interval["high"] < 0) if round(interval["mean"], digits) else 0


def _signed(interval: dict[str, float], digits: int) -> str:
    return f"{interval['mean']:+.{digits}f} [{interval['low']:+.{digits}f}, {interval['high']:+.{digits}f}]"
