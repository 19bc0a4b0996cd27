"""When a policy's two passes replay as CUDA graphs, and the proof that each graph is right. ``cuda.py`` captures them."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch as th
from stable_baselines3.common.type_aliases import PyTorchObs
from torch import nn

from sb3_attention.errors import InputError
from sb3_attention.nn.modes import without_validation
from sb3_attention.nn.watching import is_transformed, is_watched
from sb3_attention.policies.gpu import cuda
from sb3_attention.policies.gpu.cuda import Replay, Tensors
from sb3_attention.policies.spaces import by_key, observation_of

# A graph runs the eager pass's kernels, some of which add in no fixed order.
_TOLERANCE = 0.01
_NEGLIGIBLE = 1e-5


def worst_error(found: Sequence[th.Tensor], expected: Sequence[th.Tensor]) -> float:
    """That of the worst tensor, against its own size. A gate's gradient may be a ten-thousandth of the critic's."""
    errors = th.stack([(ours - theirs).detach().norm() for ours, theirs in zip(found, expected, strict=True)])
    sizes = th.stack([each.detach().norm() for each in expected])
    # What should be zero, as the gradient of a bias before a softmax is, holds only rounding errors.
    return float((errors / sizes.clamp_min(_NEGLIGIBLE * sizes.max() + 1e-12)).max())


def gradients(outputs: Tensors, module: nn.Module) -> Tensors:
    """Of a loss in which every output counts. The parameters' own gradients stay as they are."""
    parameters = [each for each in module.parameters() if each.requires_grad]
    loss = th.stack([(output + 1).square().sum() for output in outputs]).sum()
    return th.autograd.grad(loss, parameters, materialize_grads=True)


class _Pass(nn.Module):
    """The policy's acting step or its update, as a function of tensors alone. The policy does not hold it."""

    def __init__(self, policy: Any, obs: PyTorchObs, acts: bool) -> None:
        super().__init__()
        self.policy, self.keys, self.acts = policy, list(by_key(obs)), acts

    def forward(self, *inputs: th.Tensor) -> Tensors:
        with without_validation():
            return self.policy.act_eagerly(self._obs(inputs)) if self.acts else self.evaluate(*inputs)

    def evaluate(self, *inputs: th.Tensor) -> Tensors:
        return self.policy.evaluate_eagerly(self._obs(inputs), inputs[-1])

    def _obs(self, inputs: Tensors) -> PyTorchObs:
        return observation_of(dict(zip(self.keys, inputs, strict=False)))

    def error_of(self, replay: Replay, inputs: Tensors) -> float:
        """A graph draws other actions than the eager pass would, so those that it drew are evaluated."""
        found = replay(*inputs)
        if self.acts:
            return worst_error(found[1:], self.evaluate(*inputs, found[0])[:2])
        expected = self.evaluate(*inputs)
        errors = [worst_error(found, expected), worst_error(gradients(found, self), gradients(expected, self))]
        return float(th.tensor(errors).max())


def _differentiable(forward: Replay, backward: Replay, module: nn.Module) -> Replay:
    """The two graphs as one function for autograd. Their results are copied, since the next replay overwrites them."""
    parameters, latest = [each for each in module.parameters() if each.requires_grad], [object()]

    class Replayed(th.autograd.Function):
        @staticmethod
        def forward(ctx: Any, inputs: Tensors, *_parameters: th.Tensor) -> Tensors:
            ctx.token = latest[0] = object()
            return _copied(forward(*inputs))

        @staticmethod
        @th.autograd.function.once_differentiable
        def backward(ctx: Any, *given: th.Tensor) -> tuple[th.Tensor | None, ...]:
            if ctx.token is not latest[0]:
                raise RuntimeError("With cuda_graphs, evaluate_actions needs one backward pass before it is called again.")
            return None, *_copied(backward(*given))

    return lambda *inputs: Replayed.apply(inputs, *parameters)


def _copied(tensors: Tensors) -> Tensors:
    return tuple(each.clone() for each in tensors)


class _Graph(NamedTuple):
    """:param replay: ``None`` if it could not be captured."""

    signature: Any
    replay: Replay | None


class Graphs:
    """Each is captured at the first call that could use it. Its methods give ``None`` where the pass must run eagerly."""

    def __init__(self) -> None:
        self._graphs: dict[str, _Graph] = {}
        self._parameters: list[tuple[int, bool]] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # A copy of the policy has other parameters.
        return Graphs, ()

    @property
    def captured(self) -> list[str]:
        return [name for name, graph in self._graphs.items() if graph.replay]

    def act(self, policy: Any, obs: PyTorchObs) -> Tensors | None:
        return None if policy.training or th.is_grad_enabled() else self._replay("acting", policy, obs)

    def evaluate(self, policy: Any, obs: PyTorchObs, actions: th.Tensor) -> Tensors | None:
        return self._replay("update", policy, obs, actions) if policy.training and th.is_grad_enabled() else None

    def _replay(self, name: str, policy: Any, obs: PyTorchObs, *actions: th.Tensor) -> Tensors | None:
        inputs = (*by_key(obs).values(), *actions)
        if not _may_replay(policy, inputs):
            return None
        # A graph reads the parameters where they lay when it was captured.
        if (parameters := [(each.data_ptr(), each.requires_grad) for each in policy.parameters()]) != self._parameters:
            self._graphs, self._parameters = {}, parameters
        signature = [list(by_key(obs)), *((each.shape, each.dtype) for each in inputs)]
        if name not in self._graphs:
            self._graphs[name] = _Graph(signature, _captured(name, _Pass(policy, obs, name == "acting"), inputs))
        graph = self._graphs[name]
        if graph.replay is None or graph.signature != signature:
            return None
        outputs = graph.replay(*inputs)
        # In place of torch's checks. These are the log-probabilities.
        if outputs[2 if name == "acting" else 1].isnan().any():
            raise InputError(
                "The policy's outputs are NaN. Either an observation or a reward was NaN or infinite, which SB3's "
                "VecCheckNan finds, or training has diverged, which a lower learning_rate may prevent."
            )
        return outputs


def _may_replay(policy: Any, inputs: Tensors) -> bool:
    """gSDE draws its noise into new tensors, which a graph would not see."""
    if th.compiler.is_compiling() or is_transformed() or not cuda.can_capture(inputs[0]) or policy.use_sde:
        return False
    if any(each.requires_grad for each in inputs) or th.is_autocast_enabled(inputs[0].device.type):
        return False
    return not is_watched(*policy.modules())


def _capture(step: _Pass, inputs: Tensors) -> Replay:
    if not step.acts:
        return _differentiable(*cuda.capture_with_backward(step, inputs), step)
    replay = cuda.capture(step, inputs)
    return lambda *given: _copied(replay(*given))


def _captured(name: str, step: _Pass, inputs: Tensors) -> Replay | None:
    """It is captured on zeros and tried on the real inputs, so a graph that ignores its inputs fails."""
    buffers = [(buffer, buffer.clone()) for buffer in step.buffers()]
    try:
        replay = _capture(step, tuple(map(th.zeros_like, inputs)))
        error = step.error_of(replay, inputs)
        if error <= _TOLERANCE:
            return replay
        reason = f"it differs from the eager result by {error:.2g} of its size"
    # A user's own layers may fail in any way under capture. A real fault shows again in the eager pass.
    except Exception as failure:
        reason = f"{type(failure).__name__}: {failure}"
    finally:
        # Such as batch normalisation's statistics.
        for buffer, before in buffers:
            buffer.copy_(before)
    warnings.warn(f"Training goes on without a CUDA graph for the {name} pass: {reason}", stacklevel=2)
    return None
