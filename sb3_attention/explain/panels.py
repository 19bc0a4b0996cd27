"""What to draw for an agent."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from sb3_attention.errors import InputError
from sb3_attention.explain import maps, memory, names, weights
from sb3_attention.explain.environment import stacked_frames
from sb3_attention.explain.play import Player
from sb3_attention.explain.probe import Probe, likely_keys, masks_of
from sb3_attention.pictures.overlays import same_view
from sb3_attention.pictures.steps import MAX_INPUTS, MapKind, Panel
from sb3_attention.policies.torsos.tokens import is_ego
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
    actions: Sequence[int | str] | None = None
    head: int | None = None
    table: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.actions, str | int):
            raise InputError(f"actions= takes a list, such as [{self.actions!r}].")
        if self.actions and (self.action is not None or self.per_frame or self.target == "value"):
            raise InputError("--actions draws a map for each action, so leave out --action, --per-frame and --target value.")

    @property
    def asked_method(self) -> str | None:
        """The one that is named, or that another option needs."""
        needs_attention = self.difference or self.head is not None
        return self.method or ("perturbation" if self.per_frame else "attention" if needs_attention else None)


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
        if options.asked_method == "attention" and is_ego(player.policy, key):
            continue
        if key in masks_of(player.policy).values():
            # Its table shows the padding, so it is recorded and not drawn.
            found[key] = replace(_panel(agent, label, player, screen, Options(key=key)), kinds={})
            continue
        try:
            panel = _panel(agent, label, player, screen, replace(options, key=key, state_names=None, row_names=None))
            if found and not panel.is_legible:
                raise InputError(f"It has over {MAX_INPUTS} inputs. For its arrays, choose it with --key (or key=).")
            found[key] = panel
        except InputError as error:
            refusals[key] = error
    if refusals and not any(panel.kinds or panel.has_memory for panel in found.values()):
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
    both = {target: Probe(player.policy, first, target, options.key) for target in ("action", "value")}
    captured = {target: weights.capture(each) for target, each in both.items()}
    available = {target: maps.available_methods(each) for target, each in both.items()}
    has_memory = memory.weights_by_age(captured[probe.target]) is not None
    asked = options.asked_method
    method = asked or next((name for name in ("hires-cam", "attention") if name in available[probe.target]), "perturbation")
    # A discrete observation has no map, but a memory of such is worth drawing.
    if any(available.values()) or not has_memory or asked:
        maps.check_method(probe, method, options.per_frame)
        available[probe.target] = list(dict.fromkeys([*available[probe.target], method]))
    if method == "attention":
        both[probe.target] = probe
    drawn = {target: weights.weights_to_draw(each, captured[target]) for target, each in both.items()}
    table = _as_table(probe, drawn[probe.target], options)
    rows = names.row_names(table, options.row_names, env)
    kinds: dict[tuple[str, str], MapKind] = {}
    for target, each in both.items():
        for name in available[target]:
            kinds |= {(target, own): kind for own, kind in _kinds(each, name, drawn[target], len(rows)).items()}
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
    actions = names.action_names(env, both["action"].n_outputs, options.action_names)
    is_discrete = isinstance(probe.actions, spaces.Discrete)
    inputs, columns = names.input_names(env, table, options.state_names, rows)
    # Blurring each patch of each step takes ten times as long as all else.
    kinds = {key: kind for key, kind in kinds.items() if kind.name != "blur" or method == "perturbation"}
    return Panel(
        agent=agent,
        label=label,
        key=probe.key,
        method=_with_head(method, options.head, drawn[probe.target]),
        target=probe.target,
        layer=probe.layer,
        action=None if options.action is None else _explained_action(options.action, actions, is_discrete),
        picked=list(dict.fromkeys(_action_index(each, actions) for each in options.actions or ())),
        kinds=kinds,
        actions=actions,
        inputs=inputs,
        rows=rows,
        columns=columns,
        unit="Q" if isinstance(probe.heads, QOutputs) else "mean" if isinstance(probe.actions, spaces.Box) else "p",
        is_image=probe.is_image,
        is_grid=probe.is_grid,
        is_discrete=is_discrete,
        n_frames=n_frames,
        per_frame=options.per_frame,
        difference=options.difference,
        fits_screen=fits_screen,
        colour=options.colour and fits_screen,
        table=options.table,
        has_memory=has_memory,
        fps=15 if probe.is_image else 25,
    )


def _count_tokens(drawn: weights.CapturedWeights | None) -> int:
    """Those that are equal parts of the input."""
    return drawn.span.stop - drawn.span.start if drawn and drawn.span and drawn.owners is None else 0


def _as_table(probe: Probe, drawn: weights.CapturedWeights | None, options: Options) -> Probe:
    """For its names: a flat vector has a row for each token that the network cuts from it, unless each number is named."""
    size, count = probe.inputs[0].numel(), _count_tokens(drawn)
    if probe.inputs.ndim != 2 or not 1 < count < size or len(options.state_names or ()) == size or names.row_names(probe):
        return probe
    return probe.replace(is_table=True, space=spaces.Box(-np.inf, np.inf, (count, size // count)))


def _kinds(probe: Probe, method: str, drawn: weights.CapturedWeights | None, n_rows: int) -> dict[str, MapKind]:
    """The method's map, and for attention each head's too, by the names that they have among a panel's methods."""
    by_action = probe.target == "action"
    if method == "perturbation":
        return {method: MapKind("blur" if probe.is_image and not probe.is_grid else "zero", by_action)}
    if method != "attention":
        return {method: MapKind(method, by_action)}
    assert drawn is not None
    name = "received" if drawn.marker.is_self_attention else "weights"
    kind = MapKind(name, by_action and drawn.differs_by_action, 0 < n_rows == _count_tokens(drawn))
    heads = range(drawn.n_heads if drawn.n_heads > 1 else 0)
    return {method: kind} | {_with_head(method, head, drawn): kind._replace(head=head) for head in heads}


def _with_head(method: str, head: int | None, drawn: weights.CapturedWeights | None) -> str:
    if head is None:
        return method
    if method != "attention" or drawn is None:
        raise InputError("--head (or head=) picks one head of the attention, so it needs --method attention.")
    if head not in range(drawn.n_heads):
        raise InputError(f"There is no head {head!r}: this attention has {drawn.n_heads}, counted from 0.")
    return f"head-{head}" if drawn.n_heads > 1 else method


def _explained_action(action: int | str, actions: list[str], is_discrete: bool) -> int | Literal["taken"]:
    if action != "taken" or action in actions:
        return _action_index(action, actions)
    if not is_discrete:
        raise InputError(f"Only a Discrete space has one action that is taken. Name an output: {', '.join(actions)}.")
    return "taken"


def _action_index(action: int | str, actions: list[str]) -> int:
    indices = {str(index): index for index in range(len(actions))}
    indices |= {name.lower(): index for index, name in enumerate(actions)} if isinstance(action, str) else {}
    if str(action).lower() not in indices:
        raise InputError(f"Unknown action {action!r}. Give its index, or one of: {', '.join(actions)}.")
    return indices[str(action).lower()]
