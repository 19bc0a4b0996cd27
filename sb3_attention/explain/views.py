"""The pictures of one step: a map on a frame, a map for each stacked frame, ASF's focuses, or a matrix."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium import spaces
from PIL import Image

from sb3_attention.errors import InputError
from sb3_attention.explain import canvas, maps, names, weights
from sb3_attention.explain.canvas import Picture
from sb3_attention.explain.play import Sight, Step
from sb3_attention.explain.probe import Probe
from sb3_attention.policies.heads import q_network
from sb3_attention.zoo.agent import Agent

TILE = 252
# Beyond these a picture cannot be read.
MAX_ACTIONS, MAX_INPUTS = 64, 512


@dataclass(frozen=True)
class Options:
    """What to explain and how to draw it: the flags of ``sb3-attention explain``."""

    method: str | None = None
    action: str | None = None
    target: str = "action"
    key: str | None = None
    per_frame: bool = False
    colour: bool = False
    difference: bool = False
    action_names: Sequence[str] | None = None
    state_names: Sequence[str] | None = None


def labels_for(agents: Sequence[Agent]) -> list[str]:
    """Each agent's policy, with its folder if that does not tell them apart."""
    counts = Counter(agent.name for agent in agents)
    return [agent.name if counts[agent.name] == 1 else f"{agent.name} ({agent.path.parent.name})" for agent in agents]


class View:
    """Explains and draws the steps of one agent. Building it checks the options against the policy."""

    def __init__(self, agent: Agent, label: str, first: Sight, options: Options) -> None:
        self.label, self.options = label, options
        probe = self.probe(first)
        available = maps.available_methods(probe)
        self.method = options.method or next((m for m in ("grad-cam", "attention") if m in available), "perturbation")
        maps.check_method(probe, self.method, options.per_frame)
        self.is_image = probe.is_image
        self.n_frames = (
            maps.count_frames(probe, agent.run.config.get("frame_stack")) if probe.is_image or options.per_frame else 1
        )
        self.actions = names.action_names(agent, first.probe(key=options.key).n_outputs, options.action_names)
        self.inputs = names.input_names(agent, probe, options.state_names)
        self.action = self._action_index(options.action)
        self.shows_gates = self.method == "attention" and weights.gates_on_inputs(probe) is not None
        self.is_discrete = isinstance(agent.model.action_space, spaces.Discrete)
        self.unit = "Q" if q_network(probe.policy) else "mean" if isinstance(agent.model.action_space, spaces.Box) else "p"
        if options.difference and not (self.shows_gates and "action-gates" in weights.knock_outs(probe.policy)):
            raise InputError(
                "--difference compares the gates of ASF's actions. It needs such a policy, and --method attention."
            )

    def check_legible(self) -> None:
        """For the outputs that show every action and input."""
        if len(self.actions) > MAX_ACTIONS or len(self.inputs) > MAX_INPUTS:
            raise InputError(f"A picture holds at most {MAX_ACTIONS} actions and {MAX_INPUTS} inputs. Write an .npz file.")

    def probe(self, sight: Sight) -> Probe:
        return sight.probe(self.options.target, self.options.key)

    def preferences(self, sight: Sight) -> np.ndarray:
        """[A], in the ``unit``: probabilities, Q-values or means."""
        probe = sight.probe(key=self.options.key)
        with probe.undisturbed():
            scores = probe.outputs()
            return (scores if self.unit == "Q" else probe.decision(scores))[0].numpy()

    def value(self, sight: Sight) -> float:
        probe = sight.probe("value", self.options.key)
        with probe.undisturbed():
            return float(probe.outputs())

    def saliency(self, sight: Sight) -> np.ndarray:
        probe = self.probe(sight)
        with probe.undisturbed():
            n_frames = self.n_frames if self.options.per_frame else None
            return maps.saliency_of(probe, self.method, probe.choose(self.action), n_frames)[0].numpy()

    @property
    def title(self) -> str:
        return f"{self.label}: {self.method}"

    def draw(self, step: Step, sight: Sight) -> Picture:
        if not self.is_image:
            return self._matrix(step, sight)
        if self.shows_gates and self.action is None:
            return self._focuses(step, sight)
        frames, saliency = maps.frames_of(self.probe(sight), self.n_frames), canvas.stretched(self.saliency(sight))
        caption = f"step {step.index}, {self._subject(sight)}"
        if not self.options.per_frame:
            # A bright red sprite would hide the map, so the colour screen is dimmed.
            tile = canvas.in_red(self._backdrop(step, frames[-1]), saliency, 0.6 if self.options.colour else 1)
            return canvas.captioned(tile, caption)
        shares = saliency.sum(axis=(1, 2)) / (saliency.sum() or 1)
        tiles = [
            canvas.captioned(
                canvas.in_red(canvas.backdrop(frame, TILE), values),
                f"frame t{index + 1 - len(frames) or ''}: {share:.0%} of the map",
            )
            for index, (frame, values, share) in enumerate(zip(frames, saliency, shares, strict=True))
        ]
        return canvas.captioned(canvas.row(tiles), caption)

    def _subject(self, sight: Sight) -> str:
        if self.options.target == "value":
            return f"value {self.value(sight):.2f}"
        if self.action is None and not self.is_discrete:
            return "the whole action"
        preferences = self.preferences(sight)
        return self._named(preferences)[int(preferences.argmax()) if self.action is None else self.action]

    def _named(self, preferences: np.ndarray) -> list[str]:
        return [f"{name} ({self.unit} {number:.2f})" for name, number in zip(self.actions, preferences, strict=True)]

    def _backdrop(self, step: Step, frame: np.ndarray) -> Picture:
        if self.options.colour and step.screen is not None:
            return canvas.backdrop(step.screen, 420)
        return canvas.backdrop(frame, TILE)

    def _per_action(self, sight: Sight) -> tuple[np.ndarray, list[str], canvas.Scale, str]:
        """A map for each action, their names, and a colour scale with its title."""
        self.check_legible()
        probe, rows = self.probe(sight), self._named(self.preferences(sight))
        with probe.undisturbed():
            values = maps.coarse_maps(probe, self.method, probe.each_output())[0].numpy()
        if self.options.target == "value":
            rows = [self._subject(sight)]
        elif self.shows_gates and "action-gates" not in weights.knock_outs(probe.policy):
            values, rows = values[:1], ["all actions"]
        title = "gate" if self.shows_gates else "change in score"
        if self.options.difference:
            values, title = values - values.mean(axis=0), "gate minus the actions' mean"
        return values, rows, canvas.Scale(values, self.options.difference), title

    def _focuses(self, step: Step, sight: Sight) -> Picture:
        values, rows, scale, title = self._per_action(sight)
        frame = self._backdrop(step, maps.frames_of(self.probe(sight), self.n_frames)[-1])
        tiles = [canvas.captioned(frame, f"step {step.index}")]
        for gates, name in zip(values, rows, strict=True):
            tiles.append(canvas.captioned(Image.blend(frame, scale.paint(gates, frame.size), 0.65), name))
        across = math.ceil(len(tiles) / math.ceil(len(tiles) / 5))
        grid = [canvas.row(tiles[start : start + across]) for start in range(0, len(tiles), across)]
        return canvas.column([*grid, scale.bar(title)])

    def _matrix(self, step: Step, sight: Sight) -> Picture:
        values, rows, scale, title = self._per_action(sight)
        heat_map = canvas.column([canvas.matrix(values, scale, rows, self.inputs), scale.bar(title)], 2)
        screen = canvas.text("", 90) if step.screen is None else canvas.backdrop(step.screen, 230)
        return canvas.row([canvas.captioned(screen, f"step {step.index}"), heat_map])

    def _action_index(self, action: str | None) -> int | None:
        if action is None:
            return None
        indices = {str(index): index for index in range(len(self.actions))}
        indices |= {name.lower(): index for index, name in enumerate(self.actions)}
        if action.lower() not in indices:
            raise InputError(f"Unknown action {action!r}. Give its index, or one of: {', '.join(self.actions)}.")
        return indices[action.lower()]
