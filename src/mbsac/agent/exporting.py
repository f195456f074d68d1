"""The policy as one ONNX graph, from raw observations to actions in the plant's units."""

import json
from pathlib import Path

import numpy as np

from mbsac.agent.agent import Agent, PathLike
from mbsac.core.networks import MLP, NORM_EPSILON
from mbsac.core.statistics import KNEE, Normaliser
from mbsac.envs.spaces import component_names
from mbsac.errors import MbsacError, import_extra
from mbsac.storage.files import write_atomically
from mbsac.storage.onnx_graph import INPUT, Graph

TOLERANCE = 1e-4
"""Of the action's range."""


def export(agent: Agent, path: PathLike) -> float:
    """Write the graph if ONNX Runtime gives the agent's actions with it.

    Returns the largest difference that the check found, as a share of the action's range.
    """
    names = _input_names(agent)
    metadata = {
        "inputs": json.dumps(names),
        "outputs": json.dumps(component_names(agent.action_space, "action")),
        "algorithm": agent.algorithm_name.rpartition(":")[2],
        "steps": str(agent.steps),
    }
    if agent.layout.history:
        metadata["history"] = (
            "@t-k is the value k steps ago. Actions are in the plant's units. At an episode's "
            "start, repeat its first observation, and give each past action as its range's middle."
        )
    graph = Graph()
    content = graph.serialise(_policy(graph, agent), (len(names), len(agent.codec.low)), metadata)
    if not (error := _largest_error(agent, content)) <= TOLERANCE:
        raise MbsacError(
            f"The graph's actions differ from the agent's by {error:.1e} of their range, more "
            f"than {TOLERANCE:.0e}, so nothing was written. An action whose range is tiny beside "
            "its offset does not fit float32: measure it from its operating point."
        )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(Path(path), content)
    return error


def _input_names(agent: Agent) -> list[str]:
    frame = component_names(agent.observation_space, "observation")
    every_action = component_names(agent.action_space, "action")
    action, layout = [every_action[index] for index in agent.codec.free], agent.layout
    earlier = [f"{name}@t-{age}" for age in range(1, layout.frames) for name in frame]
    applied = [f"{name}@t-{age}" for age in range(1, layout.history + 1) for name in action]
    return frame + earlier + applied


def _input_units(agent: Agent) -> tuple[np.ndarray, np.ndarray]:
    """The graph's input is `offset + scale *` the policy's, whose past actions are in [-1, 1]."""
    codec, layout = agent.codec, agent.layout
    frames = layout.frames * layout.frame_size
    return (
        np.concatenate([np.zeros(frames), np.tile(codec.centre[codec.free], layout.history)]),
        np.concatenate([np.ones(frames), np.tile(codec.half_range, layout.history)]),
    )


def _policy(graph: Graph, agent: Agent) -> str:
    policy, codec = agent.learner.policy, agent.codec
    x = _network(graph, _normalised(graph, policy.normaliser, *_input_units(agent)), policy.network)
    x = graph.apply("MatMul", x, np.eye(len(policy.network.biases[-1]), policy.action_size))
    x = graph.apply("Tanh", x) if policy.squashed else graph.clip(x, -1, 1)
    x = graph.apply("Add", graph.apply("MatMul", x, codec.scaling), codec.centre)
    return graph.clip(x, codec.low, codec.high)


def _normalised(graph: Graph, normaliser: Normaliser, offset: np.ndarray, scale: np.ndarray) -> str:
    x, limit = graph.apply("Sub", INPUT, offset + scale * normaliser.mean), normaliser.clip
    x = graph.apply("Div", x, scale * normaliser.deviation)
    if normaliser.compresses:
        x = graph.clip(x, -(limit**2), limit**2)
        growth = graph.apply("Add", graph.apply("Mul", graph.apply("Mul", x, x), KNEE**-2), 1)
        x = graph.apply("Div", x, graph.apply("Sqrt", graph.apply("Sqrt", growth)))
    return graph.clip(x, -limit, limit)


def _network(graph: Graph, x: str, network: MLP) -> str:
    for layer, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
        if layer and network.norm:
            mean_square = graph.apply("ReduceMean", graph.apply("Mul", x, x), axes=[-1])
            root = graph.apply("Sqrt", graph.apply("Add", mean_square, NORM_EPSILON))
            x = graph.apply("Mul", graph.apply("Div", x, root), network.norm)
        if layer and network.activation == "silu":
            x = graph.apply("Mul", x, graph.apply("Sigmoid", x))
        elif layer:
            x = graph.apply(network.activation.capitalize(), x)
        x = graph.apply("Gemm", x, weight, bias)
    return x


def _largest_error(agent: Agent, content: bytes) -> float:
    """Compare on observations that are spread like the agent's data, in batches of three sizes."""
    policy, codec, (offset, scale) = agent.learner.policy, agent.codec, _input_units(agent)
    session = import_extra("onnxruntime", "export").InferenceSession(
        content, providers=["CPUExecutionProvider"]
    )
    draws = np.random.default_rng(0).standard_normal((512, len(offset)))
    inputs = offset + scale * (policy.normaliser.mean + policy.normaliser.deviation * draws)
    inputs = inputs.astype(np.float32)
    expected = codec.to_physical(policy(((inputs - offset) / scale).astype(np.float32)))
    actions = np.concatenate(
        [session.run(None, {INPUT: batch})[0] for batch in np.split(inputs, [1, 8])]
    )
    return float((np.abs(actions - expected)[:, codec.free] / (2 * codec.half_range)).max())
