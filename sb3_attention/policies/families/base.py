"""The one constructor of all our policies."""

import inspect
from dataclasses import fields
from typing import Any, ClassVar

import torch as th
from stable_baselines3.common.policies import BasePolicy

from sb3_attention.errors import InputError
from sb3_attention.policies.compatibility import check_builder
from sb3_attention.policies.heads.base import Head
from sb3_attention.policies.loading import refuse_mismatched_layers
from sb3_attention.policies.precision import set_precision
from sb3_attention.policies.spaces import count_outputs
from sb3_attention.policies.torsos.choice import pass_on_axes
from sb3_attention.registry import NETWORKS, CommonOptions, Option, options_of


class AttentionPolicy(BasePolicy):
    """
    A family derives from this and from SB3's policy. A policy class derives from a family, and names its head::

        class DQNASFPolicy(DQNFamily, head=Gates): ...

    As in SB3, each option becomes an attribute of the policy.
    """

    sb3_class: ClassVar[type[BasePolicy]]
    head_class: ClassVar[type[Head]]
    #: The self-attention variant, unless ``features_extractor_kwargs`` names another.
    variant: ClassVar[str | None] = None
    is_on_policy: ClassVar[bool] = False
    is_recurrent: ClassVar[bool] = False
    #: The hidden layers that SB3 puts behind ``NatureCNN``. Only a family with critics apart from its actor has any.
    cnn_net_arch: ClassVar[tuple[int, ...]] = ()
    precision: str

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        given = dict(**inspect.Signature(_sb3_arguments(type(self))[1:]).bind_partial(*args).arguments, **kwargs)
        kwargs = {key: value for key, value in given.items() if value is not None}
        check_builder(self, self.sb3_class.__name__, kwargs)
        # SB3's own list for `policy.save` leaves some out.
        self.arguments = {key: value for key, value in kwargs.items() if key != "lr_schedule"}
        self.n_outputs = self.count_outputs(kwargs["action_space"])
        common, head = _take(CommonOptions, kwargs), _take(self.head_class, kwargs)
        self._refuse_other_heads_options(kwargs)
        vars(self).update(vars(common), **vars(head.configure(self, kwargs)))
        pass_on_axes(kwargs, common.channels_first)
        super().__init__(**kwargs)
        self.attention_head.complete(self, kwargs["lr_schedule"])
        set_precision(self, self.precision)
        refuse_mismatched_layers(self)
        for module in self.modules():
            _fuse_adam(getattr(module, "optimizer", None))

    def __init_subclass__(cls, head: type[Head] | None = None, variant: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if head is not None:
            cls.head_class, cls.variant = head, variant
            _show_arguments(cls, (*head.options(cls), *cls.common_options()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # A policy that the first release pickled whole.
        if "_arguments" in state:
            self.arguments = {key: state[key] for key in ("observation_space", "action_space")} | state["_arguments"]

    @classmethod
    def common_options(cls) -> tuple[Option, ...]:
        return options_of(CommonOptions, without="cuda_graphs")

    @property
    def attention_head(self) -> Head:
        """It holds nothing but the policy's options."""
        return self.head_class(**{each.name: getattr(self, each.name, each.default) for each in fields(self.head_class)})

    def count_outputs(self, action_space: Any) -> int:
        return count_outputs(action_space)

    def _refuse_other_heads_options(self, kwargs: dict[str, Any]) -> None:
        for key in kwargs:
            if able := [repr(name) for name, row in NETWORKS.items() if any(each.name == key for each in row.kind.options)]:
                raise InputError(f"{type(self).__name__} has nothing for {key} to set. Use {' or '.join(able)}.")

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return self.arguments | {"lr_schedule": self._dummy_schedule}


def _take(options: type, kwargs: dict[str, Any]) -> Any:
    """Move a dataclass's options out of ``kwargs``."""
    return options(**{each.name: kwargs.pop(each.name) for each in fields(options) if each.name in kwargs})


def _sb3_arguments(cls: Any) -> list[inspect.Parameter]:
    """Those of SB3's constructor that apply to the class, with ``self`` first."""
    parameters = inspect.signature(cls.sb3_class.__init__).parameters.values()
    return [each for each in parameters if each.name not in cls.head_class.unused_arguments]


def _show_arguments(cls: Any, options: tuple[Option, ...]) -> None:
    """Have ``help()`` and the API reference show SB3's arguments, then the options that apply to this class."""

    def __init__(self: AttentionPolicy, *args: Any, **kwargs: Any) -> None:
        super(cls, self).__init__(*args, **kwargs)

    theirs = [
        each.replace(default=None, annotation=each.annotation | None)
        if each.name in ("activation_fn", "features_extractor_class")
        else each
        for each in _sb3_arguments(cls)
    ]
    keyword = inspect.Parameter.KEYWORD_ONLY
    ours = [inspect.Parameter(each.name, keyword, default=each.default, annotation=each.hint) for each in options]
    __init__.__signature__ = inspect.Signature(theirs + ours)  # type: ignore[attr-defined]
    __init__.__qualname__ = f"{cls.__qualname__}.__init__"
    cls.__init__ = __init__
    usage = f"It takes the arguments of SB3's ``{cls.sb3_class.__name__}``, where ``None`` suits the observation, and these."
    described = "\n".join(f":param {each.name}: {each.doc}" for each in options)
    cls.__doc__ = f"{inspect.cleandoc(cls.__doc__ or '')}\n\n{usage}\n\n{described}"


def _fuse_adam(optimizer: Any) -> None:
    """Switch Adam to its fused kernel, unless the user chose a kernel. Every other setting stays."""
    if type(optimizer) is th.optim.Adam:
        for group in (optimizer.defaults, *optimizer.param_groups):
            if group["fused"] is None and group["foreach"] is None and not group["differentiable"]:
                group["fused"] = True
        optimizer.register_step_pre_hook(_match_layouts)


def _match_layouts(optimizer: th.optim.Optimizer, *_: Any) -> None:
    """The fused kernel pairs numbers by their place in memory, which ``to(memory_format=...)`` changes for weights alone."""
    for parameter, state in optimizer.state.items():
        for name, moment in state.items():
            if name != "step" and moment.stride() != parameter.stride():
                state[name] = th.empty_like(parameter).copy_(moment)
