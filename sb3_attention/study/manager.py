"""The zoo's experiment manager, set up for one job of a study."""

import copy
import functools
from typing import Any

from sb3_attention.errors import InputError
from sb3_attention.hyperparams_path import conf_as_of
from sb3_attention.runs.records import without_graphs
from sb3_attention.study.job import Job
from sb3_attention.study.settings import as_data
from sb3_attention.typed_values import BadValue
from sb3_attention.zoo.hyperparams import added, evaluated, read_policy_kwargs
from sb3_attention.zoo.manager import PolicyManager
from sb3_attention.zoo.train import make_manager


class StudyManager(PolicyManager):
    """Trains into the job's own folder: the zoo's numbering races between parallel runs."""

    params_source = "the study's hyperparams"

    def __init__(self, job: Job, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.job = job
        if self.args.conf_file:
            self.config = self.args.conf_file = conf_as_of(self.config, job.conf_version)
        self.save_path, self.params_path = str(job.folder), str(job.folder / self.env_name)
        self.params = self.args.hyperparams = self.params | copy.deepcopy(job.hyperparams)

    def _typed_hyperparams(self) -> dict[str, Any]:
        hyperparams, own = super()._typed_hyperparams(), copy.deepcopy(self.job.policy_kwargs)
        if own:
            try:
                read = read_policy_kwargs(evaluated(own), self.algo, self.args.policy or hyperparams.get("policy"))
            except BadValue as error:
                raise InputError(f"In its entry under policies, {error}") from error
            tuned = hyperparams.get("policy_kwargs")
            hyperparams["policy_kwargs"] = added(tuned, own if isinstance(own, str) else read, self.job.merges_nested)
        return hyperparams

    def requested_settings(self) -> dict[str, Any]:
        """What may not change once a run has begun. ``--fast`` may: a run keeps its environment and precision."""
        flags = {"precision": self.args.precision == "bf16" and "bf16", "native_env": self.args.native_env}
        flags |= {"env_kwargs": self.args.env_kwargs, "eval_env_kwargs": self.args.eval_env_kwargs}
        native_env = self.args.native_env
        settings = without_graphs(dict(self.read_hyperparameters()[1]))
        self.args.native_env = native_env
        with self._blaming_the_settings():
            settings["n_timesteps"] = self.n_timesteps if self.n_timesteps > 0 else int(settings["n_timesteps"])
        settings["policy"] = self.args.policy or settings.get("policy")
        return as_data(settings | {key: value for key, value in flags.items() if value})

    def params_flag(self) -> list[str]:
        """The ``-params`` with which ``train`` would train the same. Call it after reading the hyperparameters."""
        keys = dict.fromkeys([*self.params, *["policy_kwargs"] * bool(self.job.policy_kwargs)])
        words = [f"{key}:{self.saved_hyperparams.get(key)!r}" for key in keys]
        return ["-params", *words] if words else []


def manager_for(job: Job) -> StudyManager:
    return make_manager(job.argv, functools.partial(StudyManager, job))
