"""From what an agent was given at a step to the arrays that pictures are drawn from."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from sb3_attention.errors import InputError
from sb3_attention.explain import maps, names, weights
from sb3_attention.explain.environment import stacked_frames
from sb3_attention.explain.play import Sight
from sb3_attention.explain.probe import Probe, likely_keys
from sb3_attention.pictures.moments import MAX_INPUTS, About, Explained, Kind
from sb3_attention.pictures.screens import same_view
from sb3_attention.policies.trained.outputs import QOutputs, policy_of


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


class Explainer:
    """Explains the steps of one agent, for one key of a Dict. Building it checks the options against the policy."""

    def __init__(self, agent: int, label: str, env: VecEnv, first: Sight, screen: np.ndarray | None, options: Options) -> None:
        self.key, self.layer = options.key, options.layer
        probe, acting = first.probe(options.target, self.key, self.layer), first.probe(key=self.key)
        valuing = first.probe("value", self.key)
        with probe.undisturbed():
            methods = {each.target: maps.available_methods(each) for each in (acting, valuing)}
            method = options.method or ("perturbation" if options.per_frame else "attention" if options.difference else None)
            method = method or next((m for m in ("hires-cam", "attention") if m in methods[probe.target]), "perturbation")
            maps.check_method(probe, method, options.per_frame)
            kinds = {(each.target, name): _kind(each, name) for each in (acting, valuing) for name in methods[each.target]}
            kinds[probe.target, method] = _kind(probe, method)
        # Blurring each patch of each step takes ten times as long as all else.
        kinds = {key: kind for key, kind in kinds.items() if kind.name != "blur" or method == "perturbation"}
        if options.difference and not (method == "attention" and kinds[probe.target, method].by_action):
            raise InputError(
                "--difference compares the weights of the actions. It needs a policy such as ASF, and --method attention."
            )
        has_frames = probe.is_image or options.per_frame
        self.n_frames = maps.count_frames(probe, options.n_frames or stacked_frames(env)) if has_frames else 1
        actions = names.action_names(env, acting.n_outputs, options.action_names)
        space = acting.policy.action_space
        fits = probe.is_image and screen is not None and same_view(screen, maps.frames_of(probe, self.n_frames)[-1])
        if options.colour and probe.is_image and not fits:
            reason = "gives no screen" if screen is None else "has a screen that shows another view than the observation"
            warnings.warn(f"The maps are drawn on the observation, not in colour: the environment {reason}.", stacklevel=2)
        rows = names.row_names(probe, options.row_names)
        inputs, columns = names.input_names(env, probe, options.state_names, rows)
        self.about = About(
            label=label,
            method=method,
            target=options.target,
            action=_action_index(options.action, actions),
            actions=actions,
            inputs=inputs,
            rows=rows,
            columns=columns,
            unit="Q" if isinstance(probe.heads, QOutputs) else "mean" if isinstance(space, spaces.Box) else "p",
            is_image=probe.is_image,
            is_grid=probe.is_grid,
            is_discrete=isinstance(space, spaces.Discrete),
            kinds=kinds,
            per_frame=options.per_frame,
            difference=options.difference,
            fits_screen=fits,
            colour=options.colour and fits,
            agent=agent,
            key=probe.key,
        )

    def at(self, sight: Sight) -> Explained:
        return _Live(self, sight)


def explainers_of(
    agent: int, label: str, env: VecEnv, first: Sight, screen: np.ndarray | None, options: Options
) -> list[Explainer]:
    """One, or for a Dict one for each key that the options suit. Images come first, and then tables."""
    policy = policy_of(first.model)
    if options.key is not None or not isinstance(policy.observation_space, spaces.Dict):
        return [Explainer(agent, label, env, first, screen, options)]
    found, refusals = dict[str, Explainer](), dict[str, InputError]()
    for key in dict.fromkeys([*likely_keys(policy), *policy.observation_space]):
        try:
            explainer = Explainer(
                agent, label, env, first, screen, replace(options, key=key, state_names=None, row_names=None)
            )
            if found and not explainer.about.is_legible:
                raise InputError(f"It has over {MAX_INPUTS} inputs. For its arrays, choose it with --key (or key=).")
            found[key] = explainer
        except InputError as error:
            refusals[key] = error
    if not found:
        raise next(iter(refusals.values()))
    for key, refusal in refusals.items():
        warnings.warn(f"The key {key!r} is left out. {refusal}", stacklevel=2)
    if options.state_names or options.row_names:
        # Names are for one key: the first table, or else the first vector.
        key = min(found, key=lambda each: (not found[each].about.rows, found[each].about.is_image))
        found[key] = Explainer(agent, label, env, first, screen, replace(options, key=key))
    for explainer in list(found.values())[1:]:
        explainer.about = replace(explainer.about, is_further_key=True)
    return list(found.values())


def _kind(probe: Probe, method: str) -> Kind:
    if method != "attention":
        is_blurred = probe.is_image and not probe.is_grid
        return Kind(method if method != "perturbation" else "blur" if is_blurred else "zero", probe.target == "action")
    drawn = weights.on_inputs(probe)
    assert drawn is not None and drawn.span is not None
    by_row = probe.is_table and drawn.span.stop - drawn.span.start == probe.space.shape[0]
    return Kind(
        "received" if drawn.is_self_attention else "weights", drawn.differs_by_action and probe.target == "action", by_row
    )


def _action_index(action: int | str | None, actions: list[str]) -> int | None:
    if action is None:
        return None
    indices = {name.lower(): index for index, name in enumerate(actions)} if isinstance(action, str) else {}
    indices = {str(index): index for index in range(len(actions))} | indices
    if str(action).lower() not in indices:
        raise InputError(f"Unknown action {action!r}. Give its index, or one of: {', '.join(actions)}.")
    return indices[str(action).lower()]


class _Live:
    """One step's ``Explained``. Each array is computed when a picture first asks for it."""

    def __init__(self, explainer: Explainer, sight: Sight) -> None:
        self.explainer, self.about, self.sight = explainer, explainer.about, sight

    def _probe(self, target: str = "action", method: str | None = None) -> Probe:
        is_chosen = (target, method) == (self.about.target, self.about.method)
        return self.sight.probe(target, self.explainer.key, self.explainer.layer if is_chosen else None)

    @property
    def observation(self) -> np.ndarray:
        return self._probe().inputs[0].cpu().numpy()

    @property
    def frames(self) -> np.ndarray | None:
        return maps.frames_of(self._probe(), self.explainer.n_frames) if self.about.is_image else None

    @cached_property
    def preferences(self) -> np.ndarray:
        probe = self._probe()
        with probe.undisturbed():
            scores = probe.outputs()
            return (scores if self.about.unit == "Q" else probe.decision(scores))[0].cpu().numpy()

    @cached_property
    def value(self) -> float:
        probe = self._probe("value")
        with probe.undisturbed():
            return float(probe.outputs())

    @property
    def saliency(self) -> np.ndarray:
        about = self.about
        probe, n_frames = self._probe(about.target, about.method), self.explainer.n_frames if about.per_frame else None
        with probe.undisturbed():
            return maps.sized_maps(probe, about.method, probe.choose(about.action), n_frames)[0].cpu().numpy()

    @cached_property
    def _readings(self) -> dict[str, weights.Reading]:
        probe = self._probe()
        with probe.undisturbed():
            return weights.observe(probe)

    @property
    def padding(self) -> np.ndarray | None:
        padding = weights.padding(self._probe(), self._readings) if self.about.rows else None
        return None if padding is None else padding[0].cpu().numpy()

    @property
    def attention(self) -> dict[str, np.ndarray]:
        return {name: reading.as_given()[0].cpu().numpy() for name, reading in self._readings.items()}

    @property
    def blocks(self) -> dict[str, np.ndarray]:
        return {
            name: each.rows[0, each.span, each.span].cpu().numpy().reshape(*each.grid, *each.grid)
            for name, each in self._readings.items()
            if each.is_self_attention and each.grid and each.span and each.rows.shape[1] == each.rows.shape[2]
        }

    def maps(self, target: str, method: str) -> np.ndarray:
        probe = self._probe(target, method)
        with probe.undisturbed():
            return maps.coarse_maps(probe, method, probe.each_output())[0].cpu().numpy()
