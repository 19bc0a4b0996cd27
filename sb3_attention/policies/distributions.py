"""A policy that 6bf429a pickled whole names a class in this module."""

from sb3_contrib.common.maskable import distributions as maskable
from stable_baselines3.common import distributions as sb3

_Categorical = sb3.CategoricalDistribution
_MultiCategorical = sb3.MultiCategoricalDistribution
_Bernoulli = sb3.BernoulliDistribution
_Gaussian = sb3.DiagGaussianDistribution
_MaskableCategorical = maskable.MaskableCategoricalDistribution
_MaskableMultiCategorical = maskable.MaskableMultiCategoricalDistribution
_MaskableBernoulli = maskable.MaskableBernoulliDistribution
