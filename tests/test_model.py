"""The parts that MSAC adds to SAC."""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from pytest import approx

import mbsac
from environments import Counter, OddUnits, Reach
from mbsac.algorithms.msac import ModelBasedSoftActorCritic
from mbsac.config.algorithms import MSACConfig, SACConfig
from mbsac.config.settings import flatten
from mbsac.core.layout import Layout
from mbsac.core.marks import mark_starts, no_marks
from mbsac.core.networks import MLP, uniform_mlp
from mbsac.core.policy import Policy
from mbsac.core.replay import Transitions, allocate
from mbsac.core.returns import soft_values
from mbsac.core.statistics import Moments, Normaliser, standardiser
from mbsac.model.losses import overshooting_loss
from mbsac.model.rollout import imagine
from mbsac.model.scales import Scales
from mbsac.model.world import MIN_LOG_DEVIATION, Dynamics, Member
from support import SMALL, small, stored

DISCOUNT, TEMPERATURE = 0.9, 0.2


class Decay(Dynamics):
    """x' = x / 2 + a + spread * noise and r = x. The episode ends when x' is under `floor`."""

    floor: float = -np.inf
    spread: float = 0.0
    size = frame_size = 1

    def advance(self, observation, action, member, noise):
        following = observation / 2 + action + self.spread * noise
        return following, jnp.hstack([observation, observation])

    def ending(self, observation, action, following):
        return (following[..., 0] < self.floor) * 1.0


def gaussian_policy(log_deviation):
    network = MLP((jnp.zeros((1, 2)),), (jnp.array([0, log_deviation]),), "relu")
    return Policy(Normaliser(0.0, 1.0), network, 1)


@pytest.mark.parametrize("horizon", [0, 1, 4])
def test_the_multi_step_target_is_the_true_soft_value(horizon):
    noise = np.linspace(-8, 8, 4001)
    density = np.exp(-(noise**2) / 2) / np.sqrt(2 * np.pi)
    log_probability = np.log(density / 0.5 / (1 - np.tanh(0.5 * noise) ** 2))
    bonus = -TEMPERATURE * np.trapezoid(density * log_probability, noise)

    def true_value(x):
        """Actions have mean 0, so x halves in expectation."""
        return x / (1 - DISCOUNT / 2) + bonus / (1 - DISCOUNT)

    def true_critic(observation, action):
        return observation[:, 0] + DISCOUNT * true_value(observation / 2 + action)[:, 0]

    start, policy = jnp.full((100_000, 1), 3.0), gaussian_policy(np.log(0.5))
    rollout = imagine(policy, Decay(), start, horizon, jax.random.key(0))
    target = soft_values(rollout, true_critic, TEMPERATURE, DISCOUNT)[0].mean()
    assert target == approx(true_value(3), abs=0.015)
    # A wrong critic counts only after the rollout.
    biased, _ = soft_values(rollout, lambda *pair: true_critic(*pair) + 1, TEMPERATURE, DISCOUNT)
    assert biased.mean() - target == approx(DISCOUNT**horizon, abs=1e-4)


def test_imagined_reward_stops_at_a_termination():
    start = jnp.array([[8.0]])
    rollout = imagine(gaussian_policy(-10.0), Decay(floor=3), start, 5, jax.random.key(0))
    total, _ = soft_values(rollout, lambda observation, action: 1000.0, 0.0, DISCOUNT)
    assert total == approx([8 + DISCOUNT * 4], abs=1e-3)


def test_each_imagined_step_draws_noise_of_its_own():
    start = jnp.zeros((10_000, 1))
    rollout = imagine(gaussian_policy(-10.0), Decay(spread=2), start, 2, jax.random.key(0))
    assert np.var(rollout.steps.next_observation, axis=(1, 2)) == approx([4, 4 / 4 + 4], rel=0.05)


def unit_scales():
    def moments(size):
        return Moments(
            1.0, jnp.zeros(size), jnp.ones(size), jnp.full(size, -9.0), jnp.full(size, 9.0)
        )

    identity = Normaliser(0.0, 1.0)
    return Scales(moments(1), jnp.ones(1), moments(3), identity, identity, Layout(1, 1))


def test_overshooting_feeds_the_model_its_own_predictions():
    """The member predicts a change of x + a and no reward, with a deviation of 1."""
    network = MLP((jnp.array([[1.0, 0, 0], [1, 0, 0]]),), (jnp.zeros(3),), "relu")
    raw = MIN_LOG_DEVIATION + np.log(np.expm1(-MIN_LOG_DEVIATION))
    member, column = Member(network, jnp.full((2, 3), raw)), lambda *x: jnp.array(x)[:, None, None]
    rewards = jnp.array([[1.0], [0.0]])
    real = Transitions(column(1.0, 1.5), column(0.0, 1.0), rewards, column(1.5, 3.0), 0 * rewards)

    both, _ = overshooting_loss(member, unit_scales(), real, jnp.array([[True], [True]]))
    first, _ = overshooting_loss(member, unit_scales(), real, jnp.array([[True], [False]]))

    # It predicts 2 for 1.5, then 2 + 2 + 1 = 5 for 3. From the real 1.5 it would predict 4.
    assert first == approx((0.5**2 + 1**2) / 6, abs=1e-5)
    assert both == approx((float(first) + 2**2 / 6) / 2, abs=1e-5)


def test_the_overshooting_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    # With these deviations, each emphasis is 1. It has no gradient, but would show in a difference.
    log_deviation = jnp.ones((3, 3)).at[:, 0].add(0.2)
    member = Member(uniform_mlp(jax.random.key(0), (2, 4, 3), "silu", True), log_deviation)
    frames, actions = rng.normal(size=(4, 6, 1)), rng.uniform(-1, 1, (3, 6, 1))
    with jax.enable_x64():
        flat, rebuild = ravel_pytree(jax.tree.map(lambda leaf: leaf.astype(float), member))
        real = Transitions(frames[:-1], actions, rng.normal(size=(3, 6)), frames[1:], np.eye(3, 6))
        real = jax.tree.map(jnp.asarray, real)

        def loss(flat):
            return overshooting_loss(rebuild(flat), unit_scales(), real, np.ones((3, 6), bool))[0]

        nudges, many = 1e-6 * np.eye(len(flat)), jax.jit(jax.vmap(loss))
        differences = np.array((many(flat + nudges) - many(flat - nudges)) / 2e-6)
        assert np.array(jax.jit(jax.grad(loss))(flat)) == approx(differences, abs=1e-6)


def pulls(deviations, changes, rewards):
    """The descent of a member's three outputs, which are all 0, on 100 rows."""
    raw = MIN_LOG_DEVIATION + np.log(np.expm1(np.log([deviations]) - MIN_LOG_DEVIATION))
    member = Member(MLP((jnp.zeros((2, 3)),), (jnp.zeros(3),), "relu"), jnp.array(raw))
    zeros = jnp.zeros((1, 100, 1))
    real = Transitions(zeros, zeros, zeros[..., 0] + rewards, zeros + changes, zeros[..., 0])
    gradient, _ = jax.grad(overshooting_loss, has_aux=True)(
        member, unit_scales(), real, np.ones((1, 100), bool)
    )
    return -np.array(gradient.network.biases[0])


def test_a_channel_that_jumps_once_does_not_drown_the_gradient():
    def pull(jump):
        return pulls([0.01] * 3, jnp.full((100, 1), 0.01).at[0].set(jump), 0)[0]

    assert 0 < pull(10) < pull(0.01)


def test_a_rare_reward_pulls_as_hard_as_its_mean_would():
    rare = pulls([1, 1, 1], 0, jnp.zeros(100).at[0].set(50))[1]
    assert rare == approx(pulls([1, 1, 1], 0, 0.5)[1]) and rare > 0


def test_a_noisy_reward_is_not_drowned_by_an_exact_channel():
    """Each output is wrong by its deviation."""
    channel, reward, _ = pulls([0.01, 1, 1], 0.01, 1)
    assert reward == approx(channel, rel=1e-3)


def test_with_its_parts_off_msac_is_sac():
    sac = small("sac", Reach).learn(200)
    off = {"rollout": 0, "actor_rollout": 0, "imagined_share": 0, "model.enabled": False}
    off["start_share"] = 0
    msac = mbsac.MSAC(Reach, **flatten(sac.config), **off).learn(200)
    assert sac.updates == msac.updates == 100
    ours, theirs = (
        ravel_pytree(state)[0] for state in (msac.learner.state.soft, sac.learner.state)
    )
    assert np.array(ours) == approx(np.array(theirs), abs=1e-6)


def test_the_actors_rollout_alone_gives_imagined_experience():
    state = small("msac", Reach, rollout=0).learn(110).learner.state
    assert state.imagined.size > 0 and state.imagined.ring.depth[0] == 2


@pytest.mark.parametrize(
    "change",
    [
        {"rollout": 0},
        {"actor_rollout": 0},
        {"imagined_share": 0},
        {"rollout_targets": 0},
        {"start_share": 0},
        {"doubt": 0},
        {"horizon_growth": 0},
        {"optimiser": "muon"},
        {"actor_norm": True},
        {"critic_hidden": (8,)},
        {"critic_shortcuts": True},
        {"model.noise_gradient": False},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_setting_reaches_the_update(change):
    assert traced_update(**change) != traced_update()


@functools.cache
def traced_update(**change):
    config = MSACConfig.resolve("default", SMALL["msac"] | change)
    algorithm, key = ModelBasedSoftActorCritic(config, Layout(4, 1)), jax.random.key(0)
    shapes = jax.eval_shape(lambda: (algorithm.init(key), allocate(algorithm.store())))
    return jax.jit(algorithm.update).lower(*shapes, key, 0).as_text()


def test_the_paper_preset_is_the_papers_configuration():
    config = MSACConfig.resolve("paper", {})
    assert (config.overshoot, config.rollout, config.planner.horizon) == (3, 3, 3)
    assert (config.actor_rollout, config.model.members, config.model.optimiser) == (0, 1, "adam")
    assert config.imagined_share > 0 and config.warmup == 50_000
    assert flatten(SACConfig.resolve("paper", {})).items() <= flatten(config).items()


def test_the_paper_preset_learns_with_all_five_parts():
    sizes = ("hidden", "batch_size", "warmup", "update_every", "learning_rate", "discount", "tau")
    settings = {key: value for key, value in SMALL["msac"].items() if key.endswith(sizes)}
    settings |= {"temperature": 0.05, "model.initial_updates": 200, "planner.rounds": 2}
    agent = mbsac.MSAC(Reach, preset="paper", **settings).learn(900)
    state = agent.learner.state
    assert state.world.members.parameters.log_deviation.shape[1] == 3
    assert set(np.unique(state.imagined.ring.depth[: state.imagined.size])) == {1, 2, 3}
    assert np.mean(mbsac.evaluate(agent, Reach)) > -4
    assert np.mean(mbsac.evaluate(agent, Reach, plan=True)) > -4
    # The planner picks among sampled actions, so it explores better than the policy's own draws.
    seen = np.array([0.5, 0.5, 0, 0])
    planned = [agent.act(seen, explore=True)[0] for _ in range(100)]
    snapshot, rng = agent.learner.snapshot.policy, np.random.default_rng(0)
    drawn = [agent.algorithm.explore(snapshot, np.float32(seen), rng)[0] for _ in range(100)]
    assert np.std(planned) < 0.7 * np.std(drawn)


def test_shortcuts_add_the_layers_up_and_show_each_the_input():
    weights = jnp.array([[2.0]]), jnp.array([[3.0], [1]]), jnp.array([[1.0], [10]])
    network = MLP(weights, (jnp.zeros(1),) * 3, "relu", shortcuts=True)
    assert network(jnp.ones(1)) == approx([(2 + (3 * 2 + 1)) + 10])


def test_few_steps_make_the_members_decay_faster():
    def size(changes):
        agent = small("msac", Reach, **changes).learn(100)
        return np.linalg.norm(agent.learner.state.world.members.parameters.network.weights[1])

    assert size({}) < 0.85 * size({"model.ample_steps": 0})
    # Decay goes with the learning rate, so it shows whether that settles.
    assert size({}) < 0.95 * size({"model.settling_updates": 1})


def test_the_noise_is_imagined_where_it_occurs():
    class Patchy(Reach):
        def push(self, action):
            return action[0] + (0.4 if self.target > 0 else 0.04) * self.np_random.normal()

    fitted = {"model.initial_updates": 1_500, "model.calibrate": False}
    agent = small("msac", Patchy, warmup=2_000, **fitted).learn(2_000)
    rough, calm = (agent.imagine([0, side, 0, 0], [[0]]).observation_spread for side in (0.6, -0.6))
    assert rough[0, 0] == approx(0.1, rel=0.4) and calm[0, 0] < 0.03

    def noise(target, noise_gradient):
        model = replace(agent.learner.state.model, noise_gradient=noise_gradient)
        after = (
            model.advance(jnp.array([0, target, 0, 0]), jnp.zeros(1), 0, x) for x in (1.0, 0.0)
        )
        return jnp.subtract(*(following[0] for following, _ in after))

    assert jax.grad(noise)(0.0, True) > 0.05 and jax.grad(noise)(0.0, False) == approx(0, abs=1e-6)


def test_the_noise_widens_when_new_steps_surprise_the_model():
    class Storm(Reach):
        gusts = 0.05

        def push(self, action):
            return action[0] + self.gusts * self.np_random.normal()

    env = Storm()
    agent = small("msac", env, update_every=200).learn(900)
    calm = agent.imagine([0] * 4, [[0]]).observation_spread[0, 0]
    before = float(agent.learner.state.model.widening[0])
    env.gusts = 1
    model = agent.learn(200).learner.state.model
    assert model.widening[0] > 1.5 * before and calm < 0.05
    noisy, mean = (model.advance(jnp.zeros(4), jnp.zeros(1), 0, x)[0] for x in (1.0, 0.0))
    narrow = replace(model, widening=1.0).advance(jnp.zeros(4), jnp.zeros(1), 0, 1.0)[0]
    assert (noisy - mean)[0] == approx(float(model.widening[0] * (narrow - mean)[0]), rel=1e-3)


def test_one_far_episode_hardly_moves_the_scales():
    class Thrown(Reach):
        def observe(self):
            return super().observe() + 8 * (self.resets == 11)

    def deviations():
        state = agent.learner.state
        scales = state.soft.statistics.normaliser, state.model.scales.normaliser
        return [float(each.deviation[0]) for each in scales]

    agent = small("msac", Thrown).learn(200)
    before = deviations()
    assert agent.learn(20).learner.state.soft.statistics.observation.deviation[0] > 2 * before[0]
    assert deviations() == approx(before, rel=0.05)


def test_a_channel_that_starts_to_move_gets_its_scale_at_once():
    statistics = small("msac", OddUnits).learn(610).learner.state.soft.statistics
    assert statistics.normaliser.deviation[3] == standardiser(statistics.observation).deviation[3]


def test_a_batch_leads_with_episodes_first_steps_while_they_are_stored():
    def counts(length):
        replay = (
            small("td3", Counter(length), capacity=100, warmup=200).learn(110).learner.store.replay
        )
        starts, rows = mark_starts(no_marks(), replay, 0), jnp.arange(20, 52)
        return replay.read(starts.lead(replay, rows, 7, jax.random.key(0))).observation[:, 0]

    assert not counts(10)[:7].any() and counts(10)[7:].any()
    assert len(set(counts(500)[:7].tolist())) > 4


def test_episodes_of_one_step_train():
    agent = small("msac", lambda: Counter(1, terminates=True)).learn(400)
    assert stored(agent).transitions.terminated.all()
    value = agent.algorithm.value(agent.learner.state, jnp.array([0.0, 1, 0, 0]), jnp.zeros(1))
    assert value == approx(1, abs=0.1)


def test_imagine_answers_in_the_plants_units_with_a_spread():
    class Gusty(Reach):
        def push(self, action):
            return action[0] + 0.2 * self.np_random.normal()

        def observe(self):
            return 300 + 100 * super().observe()

    agent = small("msac", Gusty)
    with pytest.raises(mbsac.UsageError, match="learned nothing"):
        agent.imagine([300] * 4, [[0]])
    forecast = agent.learn(1_000).imagine([300, 350, 300, 300], [[0.8], [0.8], [-0.4]])
    assert forecast.observations[:, 0] == approx([320, 340, 330], abs=5)
    assert forecast.rewards == approx([-0.3, -0.1, -0.2], abs=0.1)
    gust = 5 * float(agent.learner.state.model.widening[0])  # Calibration still widens it.
    assert forecast.observation_spread[:, 0] == approx(gust * np.sqrt([1, 2, 3]), rel=0.5)
    assert forecast.observation_spread[:, 2] == approx(0, abs=1e-3)
    with pytest.raises(mbsac.UsageError, match="needs a world model"):
        small("sac", Reach).imagine([0] * 4, [[0]])
