"""Targets, log-probabilities and losses, against numbers worked by hand."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

from mbsac.algorithms import ppo
from mbsac.algorithms.sac import Rollouts, new_soft_state, soft_update, tuned
from mbsac.algorithms.td3 import TwinDelayed
from mbsac.config.algorithms import DDPGConfig, PPOConfig, SACConfig, TD3Config
from mbsac.core.arrays import take
from mbsac.core.critic import ActionValue, critic_loss
from mbsac.core.distributions import squashed_log_probability, squashed_sample
from mbsac.core.layout import Layout
from mbsac.core.networks import MLP, uniform_mlp
from mbsac.core.optimisation import adam, agent_optimiser, descend, start_training
from mbsac.core.replay import NO_ROW, Transitions
from mbsac.core.returns import (
    Rollout,
    bootstrap,
    current_discount,
    discounted_sums,
    lessons,
    soft_values,
)
from mbsac.core.statistics import Normaliser, no_moments, standardiser

array = np.float32


def linear(weights, bias):
    return MLP((jnp.array(weights, float),), (jnp.array(bias, float),), "relu")


def batch(reward, terminated, observation=(1, 2), action=(0.5, -0.5), following=(3, 4)):
    column = lambda values: jnp.array(values, float)[:, None]  # noqa: E731
    return Transitions(
        column(observation), column(action), array(reward), column(following), array(terminated)
    )


def test_squashed_gaussian():
    output, noise = jnp.array([0.5, math.log(2)]), jnp.array([0.25])
    assert squashed_sample(output, noise) == approx([0.761594])  # tanh(0.5 + 2 * 0.25)
    # -0.25^2 / 2 - log 2 - log(2 pi) / 2 - log(1 - 0.761594^2)
    assert squashed_log_probability(output, noise) == approx(-0.775774, abs=1e-5)


def test_log_probability_is_finite_where_tanh_rounds_to_one():
    # log(1 - tanh(30)^2) = log 4 - 60
    log_probability = squashed_log_probability(jnp.array([30.0, 0.0]), jnp.zeros(1))
    assert log_probability == approx(57.694767, abs=1e-4)


def test_bootstrap_stops_only_at_a_termination():
    assert bootstrap(array([1, 1, 1]), array([0, 1, 0.5]), 10, 0.9) == approx([10, 1, 5.5])


def stacked(*steps):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *steps)


def test_soft_return():
    steps = stacked(batch([1, 1], [0, 1]), batch([2, 2], [0, 0]))
    rollout = Rollout(steps, array([[-1, -1], [2, 2], [-4, -4]]), array([5, 5]), 1)
    returns, _ = soft_values(rollout, lambda observation, action: observation + action, 0.5, 0.9)
    # 0.5 + 1 + 0.9 * (-1 + 2 + 0.9 * (2 + 6)); the second ends after its first reward.
    assert returns == approx([8.88, 1.5])


def test_the_critics_learn_along_a_rollout_as_far_as_it_survives():
    steps = stacked(
        batch([2, 2], [0.5, 0]),
        batch([4, 4], [0, 0], observation=(7, 8)),
        batch([8, 8], [0, 0]),
    )
    rollout = Rollout(steps, -jnp.ones((4, 2)), array([10, 10]), array([0, 0]))
    taught = lessons(batch([1, 1], [0, 1]), rollout, jnp.add, 2.0, 0.5, imagined_steps=1)
    # Each later action earns a bonus of 2. Backwards: 10, 8 + 12 / 2, 4 + 16 / 2, 2 + 14 / 4.
    assert taught.targets == approx([1 + 7.5 / 2, 1, 12, 12])
    assert taught.weights == approx([1, 1, 0.5, 0])
    assert taught.steps.observation[:, 0] == approx([1, 2, 7, 8])


def test_the_horizon_grows_with_the_steps_up_to_the_users():
    config = SACConfig(discount=0.998, horizon_growth=0.01)
    discounts = current_discount(config, array([0, 20_000, 10**6]))
    assert discounts == approx([0.99, 0.995, 0.998])
    assert current_discount(replace(config, discount=0.9), 0) == approx(0.9)


def test_the_learning_rate_settles_and_only_matrices_decay():
    config = SACConfig(learning_rate=0.1, weight_decay=1.0, settling_updates=1)
    optimiser, network = agent_optimiser(config), linear([[1, 1]], [1, 1])
    trained, no_gradient = start_training(optimiser, network), jax.tree.map(jnp.zeros_like, network)
    for _ in range(2):
        trained = descend(optimiser, trained, no_gradient)
    assert trained.parameters.weights[0][0] == approx([0.9 * (1 - 0.1 / 2)] * 2)
    assert trained.parameters.biases[0] == approx([1, 1])


def test_muon_steps_alike_in_steep_and_shallow_directions():
    def aspect(name):
        optimiser = agent_optimiser(SACConfig(optimiser=name))
        trained = start_training(optimiser, linear(np.zeros((2, 2)), [0, 0]))
        step = descend(optimiser, trained, linear([[3, 1], [1, 3]], [0, 0])).parameters.weights[0]
        steep, shallow = np.linalg.svd(step, compute_uv=False)
        return shallow / steep

    assert aspect("adam") < 0.01 and aspect("muon") > 0.6


def test_critic_loss_is_in_the_critics_unit():
    critics = linear([[1], [2]], [0]), linear([[0], [0]], [1])
    value = ActionValue(critics, Normaliser(0.0, 1.0), 10.0)
    steps = batch([0, 0], [0, 0])
    assert value(steps.observation, steps.action) == approx([10, 10])  # min(20, 10), min(10, 10)
    # ((2 - 0)^2 + (1 - 3)^2) / 2 + ((1 - 0)^2 + (1 - 3)^2) / 2
    assert critic_loss(value, steps, array([0, 30])) == approx((6.5, 12.5))
    assert critic_loss(value, steps, array([0, 30]), array([1, 0]))[0] == approx(2.5)


@pytest.mark.parametrize(("log_probability", "direction"), [(3.0, 1), (-3.0, -1)])
def test_soft_update(log_probability, direction):
    """Online critics give 4 and 6, target critics 2 and 1, and the temperature is 0.5."""
    config = SACConfig(hidden=(), temperature=0.5, discount=0.9, tau=0.25, learning_rate=0.1)
    state = new_soft_state(config, Layout(1, 1), jax.random.key(0))
    constants = lambda *values: tuple(linear([[0], [0]], [value]) for value in values)  # noqa: E731
    critics = replace(state.critics, parameters=constants(4, 6))
    state = replace(state, critics=critics, target_critics=constants(2, 1))
    steps = batch([1, 3], [0, 1])
    rollout = Rollout(
        take(stacked(steps), slice(0)),
        jnp.full((1, 2), log_probability),
        steps.observation,
        steps.action,
    )

    def update(config):
        rollouts = Rollouts(rollout, jnp.ones(2), rollout)
        return soft_update(config, state, steps, lambda _: rollouts, jnp.int32(0))

    new, _, metrics = update(config)
    assert metrics["actor_loss"] == approx(0.5 * log_probability - 4)
    targets = array([1 + 0.9 * (1 - 0.5 * log_probability), 3])
    assert metrics["critic_loss"] == approx(((4 - targets) ** 2 + (6 - targets) ** 2).mean())
    # Adam's first step has the size of the learning rate.
    assert new.critics.parameters[0].biases[0] == approx([3.9])
    assert new.target_critics[0].biases[0] == approx([0.75 * 2 + 0.25 * 3.9])
    # An entropy of -3 is under the target of -1, so the temperature rises.
    assert new.temperature.parameters == approx(direction * 3e-4, rel=1e-3)
    new, _, metrics = update(replace(config, tune_temperature=False, actor_follows_targets=True))
    assert new.temperature.parameters == 0
    assert metrics["actor_loss"] == approx(0.5 * log_probability - 1)


def test_a_settling_temperature_stays_under_a_ceiling_that_has_a_floor():
    def after(updates, surplus, fall=1):
        config = SACConfig(temperature_fall=fall, settling_updates=1)
        config = replace(config, temperature_learning_rate=1)
        temperature = start_training(adam(1), jnp.float32(0))
        for _ in range(updates):
            temperature = tuned(config, temperature, jnp.float32(surplus))
        return np.exp(temperature.parameters)

    assert [after(3, -1), after(30, -1)] == approx([1 / 4, 1 / 20])
    assert [after(3, 1), after(3, -1, fall=0)] == approx(np.exp([-3, 3]), rel=1e-3)
    assert after(3, -1, fall=2) == approx(1 / 16)


def test_td3_target_has_clipped_noise_and_the_smaller_critic():
    algorithm = TwinDelayed(TD3Config(hidden=(), discount=0.5), Layout(1, 1))
    state = algorithm.init(jax.random.key(0))
    critics = linear([[1], [10]], [0]), linear([[0], [0]], [4])
    delayed = replace(state.delayed, target_actor=linear([[0]], [0]), target_critics=critics)
    noise = jnp.array([[-100.0], [1.0]])  # Gives the actions -0.5 and 0.2.
    target = algorithm.target(replace(state, delayed=delayed), batch([1, 1], [0, 0]), noise)
    assert target == approx([1 + 0.5 * (3 - 5), 1 + 0.5 * 4])


def test_ddpg_is_td3_without_its_additions():
    config = DDPGConfig.resolve("default", {})
    assert (config.critics, config.target_noise, config.policy_delay) == (1, 0, 1)


def test_advantages_follow_each_streams_links():
    sums = discounted_sums(
        jnp.array([1.0, 10, 2, 20, 4]), jnp.array([2, 3, 4, NO_ROW, NO_ROW]), 0.5
    )
    assert sums == approx([3, 20, 4, 20, 4])


def test_ppo_loss():
    networks = ppo.Networks(linear([[0]], [0]), jnp.zeros(1), linear([[1]], [0]))
    at_mean = -0.5 * math.log(2 * math.pi)
    samples = ppo.Samples(
        observation=jnp.array([[1.0], [2.0]]),
        unclipped_action=jnp.zeros((2, 1)),
        log_probability=jnp.array([at_mean - math.log(2)] * 2),  # Both ratios are 2.
        own=jnp.ones(2),
        advantage=jnp.array([5.0, 1.0]),  # Normalised to 1 and -1.
        value_target=jnp.array([1.0, 4.0]),
    )
    total, metrics = ppo.loss(networks, PPOConfig(update_every=256), samples)
    assert metrics["actor_loss"] == approx(-(1.2 - 2) / 2)
    assert total == approx(0.4 + 0.5 * 2)


def test_moments_merge_and_floor_the_deviation():
    values = jnp.array([[0.0, 5, 0], [2, 5, 0], [4, 5, 0], [6, 5, 0]])
    moments = no_moments(3).merged(values[:1], jnp.ones(1, bool))
    moments = moments.merged(values[jnp.array([1, 2, 3, 3])], jnp.arange(4) < 3)
    assert (moments.mean, moments.variance) == (approx([3, 5, 0]), approx([5, 0, 0]))
    rare = no_moments().merged(jnp.zeros(10_000).at[-1].set(1), jnp.ones(10_000, bool))
    assert (standardiser(moments).deviation[1], standardiser(rare).deviation) == approx((1, 0.05))


def test_a_scale_moves_by_its_share_but_lags_at_most_fourfold():
    old, target = Normaliser(0.0, jnp.ones(3)), Normaliser(8.0, jnp.array([4, 400, 1e-3]))
    new = old.towards(target, 0.5)
    assert new.mean == approx(4) and new.deviation == approx([2, 100, 4e-3])


def test_far_values_are_compressed_and_stay_apart():
    scores = Normaliser(0.0, 1.0, compresses=True)(np.float32([0.3, -12, 24, 3e38]))
    assert scores == approx([0.3, -6, 8.5, 10], rel=0.02)


def test_hidden_layers_are_normalised_to_the_given_size():
    network = MLP((jnp.eye(2),) * 2, (jnp.zeros(2),) * 2, "relu", norm=2)
    assert network(jnp.array([1.0, 7])) == approx([0.4, 2.8])


@pytest.mark.parametrize("activation", ["relu", "silu", "tanh"])
def test_the_host_computes_what_the_device_does(activation):
    network = uniform_mlp(jax.random.key(0), (3, 8, 8, 2), activation, norm=True)
    x = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    assert jax.tree.map(np.array, network)(x) == approx(np.array(network(jnp.array(x))), abs=1e-5)
