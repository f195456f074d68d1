"""Writing an ONNX graph with one input and one output."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mbsac.errors import import_extra

OPSET, IR_VERSION = 17, 8
"""Old enough for the runtimes that plants have."""

INPUT, OUTPUT = "observation", "action"


class Graph:
    """Tensors go by their names. Arrays among the operands become constants."""

    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "export")
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def apply(self, operation: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{operation.lower()}_{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operation, names, [result], **attributes))
        return result

    def clip(self, x: str, low: Any, high: Any) -> str:
        return self.apply("Min", self.apply("Max", x, low), high)

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value, np.float32), f"constant_{len(self._constants)}"
        self._constants.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def serialise(self, result: str, sizes: tuple[int, int], metadata: Mapping[str, str]) -> bytes:
        onnx, helper = self._onnx, self._onnx.helper
        ports = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", size])]
            for name, size in zip((INPUT, OUTPUT), sizes, strict=True)
        ]
        nodes = [*self._nodes, helper.make_node("Identity", [result], [OUTPUT])]
        model = helper.make_model(
            helper.make_graph(nodes, "policy", *ports, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="mbsac",
        )
        helper.set_model_props(model, metadata)
        onnx.checker.check_model(model)
        return model.SerializeToString()
