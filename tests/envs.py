"""Small environments. `--gym-packages tests.envs` registers them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Quadrants(gym.Env):
    """A bright square lies in one of four quadrants, and naming the quadrant pays 1."""

    def __init__(self, side=52, render_mode=None):
        self.side = side
        self.observation_space = spaces.Box(0, 255, (1, side, side), np.uint8)
        self.action_space = spaces.Discrete(4)

    def frame(self, quadrant):
        frame = np.zeros(self.observation_space.shape, np.uint8)
        top, left = (self.side // 2 * half + self.side // 8 for half in divmod(quadrant, 2))
        frame[0, top : top + self.side // 4, left : left + self.side // 4] = 255
        return frame

    def observe(self):
        self.quadrant = int(self.np_random.integers(4))
        return self.frame(self.quadrant)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        reward = float(action == self.quadrant)
        self.steps += 1
        return self.observe(), reward, self.steps == 10, False, {}


class Drawn(Quadrants):
    """Has a colour screen, of which the observation is the `view`. It takes no `render_mode`."""

    def __init__(self, view="whole"):
        super().__init__()
        self.view, self.render_mode = view, None if view == "none" else "rgb_array"

    def render(self):
        screen = (self.frame(self.quadrant)[0].repeat(3, 0).repeat(2, 1)[..., None] * [0.2, 1, 0.5]).astype(np.uint8)
        return {"whole": screen, "crop": np.pad(screen, [(40, 0), (0, 0), (0, 0)]), "mirror": screen[:, ::-1]}[self.view]


class Noise(gym.Env):
    """Random observations and rewards in any spaces."""

    def __init__(self, observation_space, action_space=None, render_mode=None):
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(3) if action_space is None else action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), float(self.np_random.normal()), self.steps == 5, False, {}


class Masked(Noise):
    """The first logit is masked."""

    def action_masks(self):
        space = self.action_space
        return np.arange(spaces.flatdim(space) * (2 if isinstance(space, spaces.MultiBinary) else 1)) > 0


class Strict(Masked):
    """Only the last action is allowed, and any other is an error."""

    def action_masks(self):
        return np.arange(self.action_space.n) == self.action_space.n - 1

    def step(self, action):
        if not self.action_masks()[action]:
            raise RuntimeError(f"Action {action} is forbidden.")
        return super().step(action)


class Signs(gym.Env):
    """One step: two inputs are shown, and the action must follow their signs. Random play earns 0 and perfect play 1."""

    def __init__(self, continuous=False, render_mode=None):
        self.observation_space = spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = spaces.Box(-1, 1, (2,), np.float32) if continuous else spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.signs = self.np_random.choice([-1, 1], 2).astype(np.float32)
        return self.signs, {}

    def step(self, action):
        if isinstance(self.action_space, spaces.Discrete):
            action = 2 * np.array(divmod(int(action), 2)) - 1
        return self.signs, float(np.mean(action * self.signs)), True, False, {}

    def action_masks(self):
        return np.ones(4, dtype=bool)


def pixels(*shape):
    return spaces.Box(0, 255, shape or (2, 44, 52), np.uint8)


def floats(*shape):
    return spaces.Box(-1, 1, shape or (5,), np.float32)


def batch(space, size=4):
    space.seed(1)
    samples = [space.sample() for _ in range(size)]
    if isinstance(space, spaces.Dict):
        return {key: np.stack([sample[key] for sample in samples]) for key in space.spaces}
    return np.stack(samples)


gym.register("Quadrants-v0", Quadrants)
gym.register("Drawn-v0", Drawn)
gym.register("Masked-v0", lambda **_: Masked(floats(), spaces.MultiBinary(2)))
gym.register("Strict-v0", lambda **_: Strict(floats(), spaces.Discrete(9)))
gym.register("PixelBox-v0", lambda **_: Noise(pixels(), floats(2)))
gym.register("DictChoices-v0", lambda **_: Noise(spaces.Dict(a=pixels(), b=floats()), spaces.MultiDiscrete([2, 3])))
gym.register("FlatImage-v0", lambda **_: Noise(pixels(40, 40)))
gym.register("OpenGrid-v0", lambda **_: Noise(pixels(5, 4, 2)))
gym.register("Codes-v0", lambda **_: Noise(spaces.MultiDiscrete([3, 3, 3])))
gym.register("TupleActions-v0", lambda **_: Noise(floats(), spaces.Tuple([spaces.Discrete(2)] * 2)))
gym.register("Shaped-v0", lambda shape, kind, **_: Noise(spaces.Box(-1, 1, shape, kind)))
