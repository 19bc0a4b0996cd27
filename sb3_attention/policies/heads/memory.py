"""A transformer in the place of RecurrentPPO's LSTM."""

from dataclasses import asdict, dataclass
from typing import Any

from stable_baselines3.common.type_aliases import Schedule

from sb3_attention.errors import InputError
from sb3_attention.nn.memory import TransformerMemory
from sb3_attention.policies.compatibility import building_algorithm
from sb3_attention.policies.families.on_policy import RecurrentFamily
from sb3_attention.policies.heads.base import Head
from sb3_attention.policies.migrations import is_loading
from sb3_attention.registry import MemoryOptions

#: For the states in RecurrentPPO's rollout buffer. An update briefly needs a quarter more.
MAX_BUFFER_BYTES = 4 * 10**9


@dataclass(frozen=True)
class Memory(MemoryOptions, Head):
    """The actor and the critic each attend to the earlier steps of the episode."""

    name = "transformer"
    unused_arguments = ("lstm_hidden_size", "n_lstm_layers", "lstm_kwargs")

    def configure(self, policy: Any, kwargs: dict[str, Any]) -> Head:
        # The zoo's settings for ppo_lstm have these. SB3 sizes its hidden layers by the LSTM, which is then replaced.
        kwargs |= {"lstm_hidden_size": max(self.width, 1), "n_lstm_layers": 1, "lstm_kwargs": None}
        return super().configure(policy, kwargs)

    def complete(self, policy: Any, lr_schedule: Schedule) -> None:
        policy.lstm_actor = TransformerMemory(policy.features_dim, **asdict(self))
        if policy.lstm_critic is not None:
            policy.lstm_critic = TransformerMemory(policy.features_dim, **asdict(self), name="value_memory")
        policy.lstm_hidden_state_shape = (1, 1, policy.lstm_actor.hidden_size)
        policy.rebuild_optimizer(lr_schedule)
        if (algorithm := building_algorithm()) and not is_loading():
            self._check_buffer(policy.lstm_actor.hidden_size, algorithm.n_steps, algorithm.n_envs)  # type: ignore[attr-defined]

    def _check_buffer(self, hidden_size: int, n_steps: int, n_envs: int) -> None:
        # Two halves each for the actor and the critic, at every step, in float32.
        if (size := 4 * 4 * hidden_size * n_steps * n_envs) > MAX_BUFFER_BYTES:
            raise InputError(
                f"RecurrentPPO keeps the whole window at every step of a rollout. That would take {size / 1e9:,.1f} GB, and "
                f"the limit is {MAX_BUFFER_BYTES / 1e9:g} GB. Lower window ({self.window}), n_steps ({n_steps}), "
                f"n_envs ({n_envs}), width ({self.width}) or n_layers ({self.n_layers})."
            )


class TransformerPolicy(RecurrentFamily, head=Memory):
    """
    For RecurrentPPO: each step attends to itself and to the earlier steps of its episode, in place of an LSTM.

    The state that ``predict`` takes and returns holds those steps. Arguments that size the LSTM are ignored.
    """
