"""Rollout buffers that send a rollout to the device once, and gather its minibatches there."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.type_aliases import DictRolloutBufferSamples, RolloutBufferSamples

from sb3_attention.policies.spaces import by_key, observation_of


class DeviceRolloutBuffer(RolloutBuffer):
    """
    For ``rollout_buffer_class`` under PPO and A2C. It gives the minibatches of SB3's buffer, for the same seed.

    ``values`` and ``log_probs`` are filled in when the rollout ends, since each step's copy would wait for the device.

    :param max_bytes: A larger rollout stays on the host, as in SB3's buffer. The default is half of a GPU's free memory.
    """

    def __init__(self, *args: Any, max_bytes: float | None = None, **kwargs: Any) -> None:
        self.max_bytes, self.on_device = max_bytes, True
        self._kept: dict[Any, Any] = {}
        super().__init__(*args, **kwargs)

    def reset(self) -> None:
        super().reset()
        self._estimates: list[tuple[th.Tensor, th.Tensor]] = []
        self._sent: tuple[dict[Any, th.Tensor], list[th.Tensor]] | None = None
        if self._kept:
            self.observations = observation_of(dict(self._kept))

    def add(
        self,
        obs: Any,
        action: np.ndarray,
        reward: np.ndarray,
        episode_start: np.ndarray,
        value: th.Tensor,
        log_prob: th.Tensor,
    ) -> None:
        self._estimates.append((value.flatten(), log_prob.flatten()))
        blank = th.zeros(self.n_envs)
        super().add(obs, action, reward, episode_start, blank, blank)

    def compute_returns_and_advantage(self, last_values: th.Tensor, dones: np.ndarray) -> None:
        for array, steps in zip((self.values, self.log_probs), zip(*self._estimates, strict=True), strict=False):
            array[: len(steps)] = th.stack(steps).cpu().numpy()
        super().compute_returns_and_advantage(last_values, dones)

    def get(self, batch_size: int | None = None) -> Iterator[Any]:  # type: ignore[override]
        assert self.full, "The rollout is not complete."
        if self.on_device and self._sent is None:
            self._send()
        if self._sent is None:
            yield from super().get(batch_size)
            return
        (observations, rest), size = self._sent, self.buffer_size * self.n_envs
        # SB3 numbers the steps of one environment after another.
        env, step = np.divmod(np.random.permutation(size), self.buffer_size)
        for part in th.as_tensor(step * self.n_envs + env, device=self.device).split(batch_size or size):
            obs = {key: tensor.index_select(0, part) for key, tensor in observations.items()}
            others = (tensor.index_select(0, part) for tensor in rest)
            yield RolloutBufferSamples(obs[None], *others) if None in obs else DictRolloutBufferSamples(obs, *others)

    def _send(self) -> None:
        parts = by_key(self.observations)
        size = sum(array.nbytes for array in parts.values())
        if self.max_bytes is None:
            self.max_bytes = th.cuda.mem_get_info(self.device)[0] / 2 if self.device.type == "cuda" else np.inf
        rest = (self.actions.astype(np.float32), self.values, self.log_probs, self.advantages, self.returns)
        try:
            if size > self.max_bytes:
                raise th.OutOfMemoryError
            self._sent = {key: self._upload(array) for key, array in parts.items()}, list(map(self._upload, rest))
        except th.OutOfMemoryError:
            warnings.warn(
                f"A rollout of {size / 1e6:,.0f} MB is too large for the device, so it stays on the host.", stacklevel=2
            )
            self.on_device = False
        else:
            # New memory costs a page fault for each page, and pinned memory uploads faster.
            pinned = self.device.type == "cuda"
            self._kept = self._kept or {key: th.as_tensor(a).pin_memory().numpy() if pinned else a for key, a in parts.items()}

    def _upload(self, array: np.ndarray) -> th.Tensor:
        return th.as_tensor(array, device=self.device).flatten(0, 1)


class DeviceDictRolloutBuffer(DeviceRolloutBuffer, DictRolloutBuffer):  # type: ignore[misc]
    """:class:`DeviceRolloutBuffer` for Dict observations."""
