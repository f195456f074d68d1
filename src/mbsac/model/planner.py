"""Monte Carlo tree search in the world model (Eq. 11), expanding several leaves a round.

The tree is stored by expansions: slot `n` is a node, with one edge for each of its sampled
actions. Slot 0 is the root. An edge whose next observation has no slot yet is a leaf.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.config.algorithms import PlannerConfig
from mbsac.core.arrays import Tensor, put, take
from mbsac.core.policy import Policy, sample
from mbsac.core.replay import Transitions
from mbsac.core.returns import Value, bootstrap
from mbsac.model.world import Dynamics, WorldModel

LEAF = -1


class Knowledge[Model: Dynamics](eqx.Module):
    """What a search consults."""

    policy: Policy
    model: Model
    value: Value
    discount: Tensor


class Tree(NamedTuple):
    """`parent` and `depth` are `[slots]`; all else is `[slots, branches]`.

    `parent` is an index into the flattened edges. An unused slot has a depth past the horizon.
    """

    edges: Transitions
    value: jax.Array
    visits: jax.Array
    child: jax.Array
    parent: jax.Array
    depth: jax.Array


def mean_step(model: Dynamics, observation: jax.Array, action: jax.Array) -> Transitions:
    """The ensemble's mean transition, so that the search cannot pick a lucky member or draw."""
    steps = [model.advance(observation, action, member, 0.0) for member in range(model.size)]
    following, rewards = map(jnp.stack, zip(*steps, strict=True))
    each = jax.vmap(model.transitions, (None, None, 0, 0))(observation, action, following, rewards)
    return Transitions(observation, action, *(part.mean(0) for part in each[2:]))


@dataclass(frozen=True)
class Search:
    config: PlannerConfig
    knowledge: Knowledge

    @property
    def discount(self) -> Tensor:
        return self.knowledge.discount if self.config.objective == "value" else 1.0

    def simulate(self, observation: jax.Array, steps: jax.Array) -> jax.Array:
        """The return of following the policy for each row's remaining steps."""
        policy, model = self.knowledge.policy, self.knowledge.model

        def advance(index: jax.Array, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            observation, total, weight = carry
            step, running = mean_step(model, observation, policy(observation)), index < steps
            return (
                jnp.where(running[:, None], step.next_observation, observation),
                total + running * weight * step.reward,
                jnp.where(running, weight * self.discount * (1 - step.terminated), weight),
            )

        start = observation, jnp.zeros(len(steps)), jnp.ones(len(steps))
        observation, total, weight = jax.lax.fori_loop(0, steps.max(), advance, start)
        if self.config.objective == "rewards":
            return total
        return total + weight * self.knowledge.value(observation, policy(observation))

    def expand(
        self, observation: jax.Array, parent: jax.Array, depth: jax.Array, noise: jax.Array
    ) -> Tree:
        """New nodes, with an edge for each row of `noise`, valued by simulation."""
        branches = self.config.branches
        observation = jnp.repeat(observation, branches, axis=0)
        action, _ = sample(self.knowledge.policy, observation, noise.reshape(len(observation), -1))
        edges = mean_step(self.knowledge.model, observation, action)
        steps = jnp.repeat(self.config.horizon - depth, branches)
        rest = self.simulate(edges.next_observation, steps)
        value = bootstrap(edges.reward, edges.terminated, rest, self.discount)
        edges, value = jax.tree.map(
            lambda leaf: leaf.reshape(-1, branches, *leaf.shape[1:]), (edges, value)
        )
        return Tree(edges, value, jnp.ones_like(value), jnp.full(value.shape, LEAF), parent, depth)

    def select(self, tree: Tree) -> tuple[jax.Array, jax.Array]:
        """The leaves with the least regret in upper confidence bounds, summed from the root.

        The first is the leaf that UCT would descend to; the others are its closest rivals.
        Also says which of them can be expanded at all.
        """
        config = self.config
        novelty = jnp.sqrt(jnp.log(tree.visits.sum(1, keepdims=True)) / tree.visits)
        bound = tree.value + config.exploration * tree.value.std(1, keepdims=True) * novelty
        own = bound.max(1, keepdims=True) - bound
        regret = own
        for _ in range(config.horizon - 1):
            regret = own + jnp.where(tree.depth > 0, regret.ravel()[tree.parent], 0)[:, None]
        expandable = (tree.child == LEAF) & (tree.depth < config.horizon)[:, None]
        promise, leaves = jax.lax.top_k(
            jnp.where(expandable, -regret, -jnp.inf).ravel(), config.width
        )
        return leaves, promise > -jnp.inf

    def back_up(self, tree: Tree) -> Tree:
        """An inner edge is worth its reward and its child's best edge, as Eq. 11 maximises."""
        inner, edges = tree.child != LEAF, tree.edges
        value, visits = tree.value, tree.visits
        for _ in range(self.config.horizon):
            best = bootstrap(
                edges.reward, edges.terminated, value.max(1)[tree.child], self.discount
            )
            value = jnp.where(inner, best, value)
            visits = jnp.where(inner, 1 + visits.sum(1)[tree.child], visits)
        return tree._replace(value=value, visits=visits)


def grow(
    config: PlannerConfig,
    knowledge: Knowledge,
    observation: jax.Array,
    key: jax.Array,
    explore: jax.Array | bool,
) -> Tree:
    """Search from one observation. Unless exploring, a node's first branch is the mean action."""
    search = Search(config, knowledge)
    slots, unused = 1 + (config.rounds - 1) * config.width, config.horizon + 1
    noise = jax.random.normal(key, (slots, config.branches, knowledge.policy.action_size))
    noise = noise.at[:, 0].multiply(explore)

    def one_round(index: jax.Array, tree: Tree) -> Tree:
        leaves, expandable = search.select(tree)
        nodes, branches = jnp.divmod(leaves, config.branches)
        new_slots = 1 + index * config.width + jnp.arange(config.width)
        depth = jnp.where(expandable, tree.depth[nodes] + 1, unused)
        start = tree.edges.next_observation[nodes, branches]
        tree = put(tree, new_slots, search.expand(start, leaves, depth, noise[new_slots]))
        linked = jnp.where(expandable, new_slots, tree.child[nodes, branches])
        return search.back_up(tree._replace(child=tree.child.at[nodes, branches].set(linked)))

    zero = jnp.zeros(1, jnp.int32)
    tree = take(search.expand(observation[None], zero, zero, noise[:1]), jnp.zeros(slots, int))
    tree = tree._replace(depth=tree.depth.at[1:].set(unused))
    return jax.lax.fori_loop(0, config.rounds - 1, one_round, tree) if config.rounds > 1 else tree


@functools.partial(jax.jit, static_argnums=0)
def plan(
    config: PlannerConfig,
    knowledge: Knowledge[WorldModel],
    observation: jax.Array,
    seed: int,
    explore: bool,
) -> jax.Array:
    """The first action of the best branch, for a whole observation."""
    observation = knowledge.model.focus.narrow(observation)
    tree = grow(config, knowledge, observation, jax.random.key(seed), explore)
    return tree.edges.action[0, tree.value[0].argmax()]
