"""The value loss of OpenAI Baselines' PPO, on which both papers build."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch as th
from stable_baselines3.common.callbacks import BaseCallback

from sb3_attention.errors import InputError


class BaselinesValueLoss(BaseCallback):
    """
    Makes PPO minimise the larger of the clipped and the unclipped value error, as OpenAI Baselines does.

    SB3 takes the clipped error alone, so a value that has moved too far in the wrong direction gets no gradient.
    Wherever the unclipped error is the larger, this callback sets the minibatch's old value to the new one, and
    the clip then does nothing. Without ``clip_range_vf`` the two losses are the same.

    It works with PPO, MaskablePPO and RecurrentPPO, and leaves nothing in the model.
    """

    model: Any

    def _init_callback(self) -> None:
        if not hasattr(self.model, "clip_range_vf"):
            raise InputError(f"BaselinesValueLoss changes PPO's clipped value loss, and {type(self.model).__name__} has none.")

    def _on_rollout_end(self) -> None:
        # SB3 calls no callback within an update, and its minibatches are the one way in.
        if self.model.clip_range_vf is not None:
            buffer = self.model.rollout_buffer
            buffer.get = functools.partial(self._minibatches, buffer.get)

    def _minibatches(self, get: Callable[..., Iterator[Any]], batch_size: int | None = None) -> Iterator[Any]:
        policy = self.model.policy
        evaluate = policy.evaluate_actions
        try:
            for batch in get(batch_size):
                policy.evaluate_actions = functools.partial(self._evaluate, evaluate, batch)
                yield batch
        except BaseException:
            # The update is over, by target_kl, an error or Ctrl-C. After the last two, no callback is called.
            self._restore_buffer()
            raise
        finally:
            vars(policy).pop("evaluate_actions", None)

    def _evaluate(self, evaluate: Callable[..., Any], batch: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = evaluate(*args, **kwargs)
        values, old = outputs[0].detach().flatten(), batch.old_values
        limit = self.model.clip_range_vf(self.model._current_progress_remaining)
        clipped = old + (values - old).clamp(-limit, limit)
        old.copy_(th.where((values - batch.returns).abs() > (clipped - batch.returns).abs(), values, old))
        return outputs

    def _restore_buffer(self) -> None:
        vars(self.model.rollout_buffer).pop("get", None)

    def _on_rollout_start(self) -> None:
        self._restore_buffer()

    def _on_training_end(self) -> None:
        self._restore_buffer()

    def _on_step(self) -> bool:
        return True
