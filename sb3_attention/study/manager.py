"""The zoo's experiment manager, set up for one job of a study."""

import copy
import functools
import json
import shlex
from pathlib import Path
from typing import Any

from sb3_attention.study.job import Job
from sb3_attention.zoo.manager import PolicyManager
from sb3_attention.zoo.train import make_manager


class StudyManager(PolicyManager):
    """Trains into the job's own folder: the zoo's numbering races between parallel runs."""

    # A user's own policy class must get the same steps as its rivals.
    always_skips_frames_once = True

    def __init__(self, job: Job, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.job = job
        self.save_path, self.params_path = str(job.folder), str(job.folder / self.env_name)
        self.custom_hyperparams = self.args.hyperparams = {**(self.custom_hyperparams or {}), **copy.deepcopy(job.hyperparams)}

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        hyperparams, saved = super().read_hyperparameters()
        if own := copy.deepcopy(self.job.policy_kwargs):
            # The zoo evaluates a string, and either side may be one.
            tuned = hyperparams.get("policy_kwargs")
            hyperparams["policy_kwargs"] = saved["policy_kwargs"] = f"{{**{tuned}, **{own}}}" if tuned else own
        return hyperparams, saved

    def requested_settings(self) -> dict[str, Any]:
        """What may not change once a run has begun. ``--fast`` may: a run keeps what that first chose."""
        flags = {"precision": self.args.precision == "bf16" and "bf16", "native_env": self.args.native_env}
        flags |= {"env_kwargs": self.args.env_kwargs, "eval_env_kwargs": self.args.eval_env_kwargs}
        native_env = self.args.native_env
        settings = dict(self.read_hyperparameters()[1])
        self.args.native_env = native_env
        with self._blaming_the_settings():
            settings["n_timesteps"] = self.n_timesteps if self.n_timesteps > 0 else int(settings["n_timesteps"])
        settings["policy"] = self.args.policy or settings.get("policy")
        return json.loads(json.dumps(settings | {key: value for key, value in flags.items() if value}, default=_name))

    def _save_config(self, saved_hyperparams: dict[str, Any]) -> None:
        if self.continue_training:
            return
        super()._save_config(saved_hyperparams)
        # The zoo recorded this process's command, which is only the worker's name.
        params = dict(self.custom_hyperparams or {})
        if self.job.policy_kwargs:
            params["policy_kwargs"] = saved_hyperparams["policy_kwargs"]
        words = ["-params", *(f"{key}:{value!r}" for key, value in params.items())] if params else []
        Path(self.params_path, "command.txt").write_text(shlex.join(["sb3-attention", "train", *self.job.argv, *words]))


def _name(value: Any) -> str:
    """For an object from a Python -conf. Its ``repr`` may hold an address, which differs in every process."""
    return getattr(value, "__qualname__", type(value).__qualname__)


def manager_for(job: Job) -> StudyManager:
    return make_manager(job.argv, functools.partial(StudyManager, job))
