"""Properties of the replay, against a plain list of what was stored."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mbsac.core.replay import NO_ROW, Replay, Transitions, row_shapes
from mbsac.errors import UsageError
from mbsac.learning.store import Store

CAPACITY = 8
STEPS = st.lists(
    st.tuples(st.integers(0, 2), st.booleans(), st.booleans()), min_size=1, max_size=30
)
sequences = jax.jit(Replay.sequences, static_argnums=2)
draw = jax.jit(Replay.draw, static_argnums=(2, 3, 4))


def filled(steps):
    """Each step is (stream, ends its episode, is followed by a flush). Rewards number the rows."""
    store, tails, successor = Store(row_shapes(CAPACITY, 1, 1, 0)), {}, {}
    for number, (stream, ends, flush) in enumerate(steps):
        successor[tails.get(stream, NO_ROW)] = number
        assert store.add(Transitions(0, 0, number, 0, 0), None, tails.get(stream, NO_ROW)) == number
        tails[stream] = NO_ROW if ends else number
        if flush:
            assert store.replay.total == number + 1
    return store, successor


@given(STEPS)
def test_no_sequence_crosses_a_reset_a_stream_or_the_seam(steps):
    store, successor = filled(steps)
    starts = np.resize(np.arange(store.oldest, store.total), CAPACITY)
    rows, valid = map(np.array, (lambda r, v: (r.reward, v))(*sequences(store.replay, starts, 4)))
    for column, start in enumerate(starts):
        chain = [start]
        while chain[-1] in successor and len(chain) < 4:
            chain.append(successor[chain[-1]])
        assert list(rows[valid[:, column], column]) == chain


@given(STEPS)
def test_it_holds_and_draws_exactly_the_newest_rows(steps):
    store, _ = filled(steps)
    newest = list(range(len(steps)))[-CAPACITY:]
    assert list(store.read(store.oldest, store.total).transitions.reward) == newest
    assert set(np.array(draw(store.replay, jax.random.key(0), 400, 0, 1))) == set(newest)


def test_a_share_of_each_slice_is_recent():
    store, _ = filled([(0, False, False)] * 20)
    recent = draw(store.replay, jax.random.key(0), 4_000, 0.5, 2).reshape(2, -1) >= 18
    assert jnp.abs(recent.mean(1) - (0.5 + 0.5 * 2 / CAPACITY)).max() < 0.03


def test_a_replay_past_the_limit_is_refused_before_memory_is_taken():
    with pytest.raises(UsageError, match="Set capacity to at most"):
        Store(row_shapes(10**9, 100, 1, 0))
