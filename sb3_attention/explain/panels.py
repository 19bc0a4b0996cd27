"""What to draw for an agent, and from what it was given at a step to the arrays that are drawn."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_attention.errors import InputError
from sb3_attention.explain import maps, memory, names, targets, weights
from sb3_attention.explain.environment import stacked_frames
from sb3_attention.explain.play import Player
from sb3_attention.explain.probe import PolicyInput, Probe, likely_keys
from sb3_attention.pictures.overlays import same_view
from sb3_attention.pictures.steps import MAX_INPUTS, Explanation, MapKind, Panel
from sb3_attention.policies.trained.outputs import QOutputs


@dataclass(frozen=True)
class Options:
    """What to explain and how to draw it. See :func:`~sb3_attention.explain.record`."""

    method: str | None = None
    action: int | str | None = None
    target: str = "action"
    key: str | None = None
    layer: str | None = None
    per_frame: bool = False
    n_frames: int | None = None
    colour: bool = False
    difference: bool = False
    action_names: Sequence[str] | None = None
    state_names: Sequence[str] | None = None
    row_names: Sequence[str] | None = None


def panels_for(agent: int, label: str, player: Player, screen: np.ndarray | None, options: Options) -> list[Panel]:
    """
    One, or for a Dict one for each key that the options suit. Images come first, and then tables.

    :param player: At its first step, which is the one that ``screen`` shows.
    """
    space = player.policy.observation_space
    if options.key is not None or not isinstance(space, spaces.Dict):
        return [_panel(agent, label, player, screen, options)]
    found, refusals = dict[Any, Panel](), dict[Any, InputError]()
    for key in dict.fromkeys([*likely_keys(player.policy), *space]):
        try:
            panel = _panel(agent, label, player, screen, replace(options, key=key, state_names=None, row_names=None))
            if found and not panel.is_legible:
                raise InputError(f"It has over {MAX_INPUTS} inputs. For its arrays, choose it with --key (or key=).")
            found[key] = panel
        except InputError as error:
            refusals[key] = error
    if not found:
        raise next(iter(refusals.values()))
    for key, refusal in refusals.items():
        warnings.warn(f"The key {key!r} is left out. {refusal}", stacklevel=2)
    if options.state_names or options.row_names:
        # Names are for one key: the first table, or else the first vector.
        key = min(found, key=lambda each: (not found[each].rows, found[each].is_image))
        found[key] = _panel(agent, label, player, screen, replace(options, key=key))
    return [
        replace(panel, is_further_key=index > 0, has_memory=panel.has_memory and index == 0)
        for index, panel in enumerate(found.values())
    ]


def _panel(agent: int, label: str, player: Player, screen: np.ndarray | None, options: Options) -> Panel:
    """This checks the options against the policy."""
    env, first = player.env, player.first_input()
    probe = Probe(player.policy, first, options.target, options.key, options.layer)
    both = [Probe(player.policy, first, target, options.key) for target in ("action", "value")]
    kinds = {(each.target, name): _kind(each, name) for each in both for name in maps.available_methods(each)}
    method = options.method or ("perturbation" if options.per_frame else "attention" if options.difference else None)
    method = method or next((name for name in ("hires-cam", "attention") if (probe.target, name) in kinds), "perturbation")
    has_memory = memory.weights_by_age(weights.capture(probe)) is not None
    # A discrete observation has no map, but a memory of such is worth drawing.
    if kinds or not has_memory or options.method or options.per_frame or options.difference:
        maps.check_method(probe, method, options.per_frame)
        kinds[probe.target, method] = _kind(probe, method)
    if options.difference and not (method == "attention" and kinds[probe.target, method].by_action):
        raise InputError(
            "--difference compares the weights of the actions. It needs a policy such as ASF, and --method attention."
        )
    has_frames = probe.is_image or options.per_frame
    n_frames = maps.count_frames(probe, options.n_frames or stacked_frames(env)) if has_frames else 1
    fits_screen = probe.is_image and screen is not None and same_view(screen, maps.grey_frames(probe, n_frames)[-1])
    if options.colour and probe.is_image and not fits_screen:
        reason = "gives no screen" if screen is None else "has a screen that shows another view than the observation"
        warnings.warn(f"The maps are drawn on the observation, not in colour: the environment {reason}.", stacklevel=2)
    actions, rows = names.action_names(env, both[0].n_outputs, options.action_names), names.row_names(probe, options.row_names)
    inputs, columns = names.input_names(env, probe, options.state_names, rows)
    return Panel(
        agent=agent,
        label=label,
        key=probe.key,
        method=method,
        target=probe.target,
        layer=probe.layer,
        action=None if options.action is None else _action_index(options.action, actions),
        # Blurring each patch of each step takes ten times as long as all else.
        kinds={key: kind for key, kind in kinds.items() if kind.name != "blur" or method == "perturbation"},
        actions=actions,
        inputs=inputs,
        rows=rows,
        columns=columns,
        unit="Q" if isinstance(probe.heads, QOutputs) else "mean" if isinstance(probe.actions, spaces.Box) else "p",
        is_image=probe.is_image,
        is_grid=probe.is_grid,
        is_discrete=isinstance(probe.actions, spaces.Discrete),
        n_frames=n_frames,
        per_frame=options.per_frame,
        difference=options.difference,
        fits_screen=fits_screen,
        colour=options.colour and fits_screen,
        has_memory=has_memory,
    )


def _kind(probe: Probe, method: str) -> MapKind:
    by_action = probe.target == "action"
    if method == "perturbation":
        return MapKind("blur" if probe.is_image and not probe.is_grid else "zero", by_action)
    if method != "attention":
        return MapKind(method, by_action)
    drawn = weights.weights_to_draw(probe)
    assert drawn is not None and drawn.span is not None
    by_row = probe.is_table and drawn.span.stop - drawn.span.start == probe.space.shape[0]
    return MapKind("received" if drawn.marker.is_self_attention else "weights", by_action and drawn.differs_by_action, by_row)


def _action_index(action: int | str, actions: list[str]) -> int:
    indices = {str(index): index for index in range(len(actions))}
    indices |= {name.lower(): index for index, name in enumerate(actions)} if isinstance(action, str) else {}
    if str(action).lower() not in indices:
        raise InputError(f"Unknown action {action!r}. Give its index, or one of: {', '.join(actions)}.")
    return indices[str(action).lower()]


class LazyExplanation(Explanation):
    """Each array is computed when it is first asked for, so a file costs only what it shows."""

    def __init__(self, panel: Panel, policy: Any, given: PolicyInput) -> None:
        self._panel, self._policy, self._given = panel, policy, given

    @cached_property
    def _probes(self) -> dict[str, Probe]:
        return {target: Probe(self._policy, self._given, target, self._panel.key) for target in ("action", "value")}

    @cached_property
    def _captured(self) -> dict[str, weights.CapturedWeights]:
        return weights.capture(self._probes["action"])

    @cached_property
    def observation(self) -> np.ndarray:
        return self._probes["action"].inputs[0].cpu().numpy()

    @cached_property
    def frames(self) -> np.ndarray | None:
        return maps.grey_frames(self._probes["action"], self._panel.n_frames) if self._panel.is_image else None

    @cached_property
    def preferences(self) -> np.ndarray:
        probe = self._probes["action"]
        return (probe.outputs() if self._panel.unit == "Q" else targets.decision(probe))[0].cpu().numpy()

    @cached_property
    def value(self) -> float:
        return float(self._probes["value"].outputs())

    @cached_property
    def saliency(self) -> np.ndarray:
        if not (panel := self._panel).kinds:
            return np.empty(0)
        probe, n_frames = self._probes[panel.target].replace(layer=panel.layer), panel.n_frames if panel.per_frame else None
        return maps.sized_maps(probe, panel.method, targets.choose(probe, panel.action), n_frames)[0].cpu().numpy()

    @cached_property
    def action_maps(self) -> np.ndarray:
        if not self._panel.kinds:
            return np.empty(0)
        return _each_outputs_map(self._probes[self._panel.target].replace(layer=self._panel.layer), self._panel.method)

    @cached_property
    def all_maps(self) -> dict[tuple[str, str], np.ndarray]:
        chosen = (self._panel.target, self._panel.method)
        return {
            (target, method): self.action_maps
            if (target, method) == chosen
            else _each_outputs_map(self._probes[target], method)
            for target, method in self._panel.kinds
        }

    @cached_property
    def padding(self) -> np.ndarray | None:
        padding = weights.padding(self._probes["action"], self._captured) if self._panel.rows else None
        return None if padding is None else padding[0].cpu().numpy()

    @cached_property
    def attention(self) -> dict[str, np.ndarray]:
        return {name: each.as_given()[0].cpu().numpy() for name, each in self._captured.items()}

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        return {
            name: each.rows[0, each.span, each.span].cpu().numpy().reshape(*each.grid, *each.grid)
            for name, each in self._captured.items()
            if each.marker.is_self_attention and each.grid and each.span and each.rows.shape[1] == each.count
        }

    @cached_property
    def memory(self) -> np.ndarray | None:
        captured = self._captured if self._panel.target == "action" else weights.capture(self._probes["value"])
        by_age = memory.weights_by_age(captured) if self._panel.has_memory else None
        return None if by_age is None else by_age[0].cpu().numpy()


def _each_outputs_map(probe: Probe, method: str) -> np.ndarray:
    return maps.METHODS[method].maps(probe, targets.each_output(probe))[0].cpu().numpy()
