"""Describe a BERT, a RoBERTa or a DeBERTa v3 to ONNX Runtime, from its config and its weights. It needs no PyTorch.

The makers' own ONNX files are not used for these. Not every mirror has them, and in eight bits only this very sequence
of operators gives the numbers that saved calibrators were fitted on.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
# The largest weight in eight bits. With 127, the sums can overflow on a processor that has no VNNI.
INT8_LIMIT = 64


class Graph:
    """A network for texts of equal length. It gives each token's last state or, if it `classifies`, a text's logits.

    Each step adds nodes and returns the name of its result. In eight bits, a change in the last digit can tip a
    rounding, so even the order of two sums shows in the probabilities.
    """

    def __init__(self, config: Mapping[str, Any], weights: Path, classifies: bool, in_int8: bool) -> None:
        self._config, self._in_int8 = config, in_int8
        self._kind = config["model_type"].removeprefix("xlm-").removesuffix("-v2")
        self._weights = {name.removeprefix(f"{self._kind}."): array for name, array in load_file(weights).items()}
        self._heads, self._epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        versions = [helper.make_opsetid("", 20), helper.make_opsetid(RUNTIME, 1)]
        self.model = helper.make_model(helper.make_graph([], self._kind, [], []), opset_imports=versions, ir_version=9)
        self._graph = self.model.graph
        for name in ("input_ids", "token_type_ids"):
            self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"]))
        self._length = self._node("Shape", "input_ids", start=1)
        self._distances = self._relative_positions() if self._kind == "deberta" else None

        states = self._embed()
        for index in range(config["num_hidden_layers"]):
            states = self._layer(states, f"encoder.layer.{index}")
        output = self._classify(states) if classifies else states
        self._graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, None))

    def _embed(self) -> str:
        states = self._node("Gather", self._weight("embeddings.word_embeddings.weight"), "input_ids")
        if self._kind != "deberta":
            types = self._node("Gather", self._weight("embeddings.token_type_embeddings.weight"), "token_type_ids")
            positions = self._node("Gather", self._weight("embeddings.position_embeddings.weight"), self._positions())
            states = self._node("Add", self._node("Add", states, types), positions)
        return self._normalise(states, "embeddings.LayerNorm")

    def _positions(self) -> str:
        """Number the tokens. RoBERTa counts on from the id of its padding token, and skips that token."""
        if self._kind == "bert":
            return self._node("Range", 0, self._node("Squeeze", self._length), 1)
        padding = self._config["pad_token_id"]
        counts = self._node("Where", self._node("Equal", "input_ids", padding), 0, 1)
        return self._node("Add", self._node("Mul", self._node("CumSum", counts, 1), counts), padding)

    def _layer(self, states: str, name: str) -> str:
        attended = self._linear(self._attend(states, f"{name}.attention.self"), f"{name}.attention.output.dense")
        states = self._normalise(self._node("Add", attended, states), f"{name}.attention.output.LayerNorm")
        widened = self._node("Gelu", self._linear(states, f"{name}.intermediate.dense"))
        narrowed = self._linear(widened, f"{name}.output.dense")
        scale, shift = (self._weight(f"{name}.output.LayerNorm.{part}") for part in ("weight", "bias"))
        return self._node(
            "SkipLayerNormalization", narrowed, states, scale, shift, epsilon=self._epsilon, domain=RUNTIME
        )

    def _attend(self, states: str, name: str) -> str:
        suffix = "_proj" if self._distances else ""
        query, key, value = (f"{name}.{part}{suffix}" for part in ("query", "key", "value"))
        queries, keys, values = (self._by_head(self._linear(states, each)) for each in (query, key, value))
        scores = self._node("MatMul", queries, self._scaled(keys))
        if self._distances:  # DeBERTa also compares each token's content with the others' relative positions
            to_position = self._by_distance(queries, key, *self._distances)
            to_content = self._by_distance(keys, query, *self._distances, from_key=True)
            scores = self._node("Add", scores, self._node("Add", to_position, to_content))
        mixed = self._node("MatMul", self._node("Softmax", scores), values)
        return self._node("Reshape", self._node("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])

    def _by_head(self, states: str) -> str:
        """Turn (texts, tokens, width) into (texts, heads, tokens, head size)."""
        return self._node("Transpose", self._node("Reshape", states, [0, 0, self._heads, -1]), perm=[0, 2, 1, 3])

    def _scaled(self, keys: str) -> str:
        """Transpose the keys, and shrink them so that their products with queries have a variance of about one."""
        n_products = 3 if self._distances else 1
        divisor = np.sqrt(np.float32(self._config["hidden_size"] // self._heads * n_products))
        return self._node("Div", self._node("Transpose", keys, perm=[0, 1, 3, 2]), divisor)

    def _relative_positions(self) -> tuple[str, str, str, str]:
        """Return the buckets' embeddings, the range of those in this text, and each pair of tokens' place in it.

        Distances beyond half of the buckets share them, on a logarithmic scale.
        """
        span, longest = self._config["position_buckets"], self._config["max_position_embeddings"]
        distances, near = np.subtract.outer(np.arange(longest), np.arange(longest)), span // 2
        share = np.log(np.maximum(abs(distances), near) / near) / np.log((longest - 1) / near)
        far = np.sign(distances) * (near + np.ceil(share * (near - 1)).astype(np.int64))
        table = span + np.where(abs(distances) <= near, distances, far)
        buckets = self._node("Slice", table, [0, 0], self._node("Concat", self._length, self._length, axis=0))
        first, last = (self._node("Reshape", self._node(end, buckets), [1]) for end in ("ReduceMin", "ReduceMax"))
        places = self._node("Expand", self._node("Sub", buckets, first), [1, self._heads, 1, 1])
        embeddings = self._weight("encoder.rel_embeddings.weight")[None]
        return self._normalise(embeddings, "encoder.LayerNorm"), first, self._node("Add", last, [1]), places

    def _by_distance(
        self, states: str, projection: str, embeddings: str, start: str, end: str, places: str, from_key: bool = False
    ) -> str:
        """Score one text's tokens against the distances that occur in it. All 512 would take a third longer."""
        positions = self._scaled(self._by_head(self._linear(embeddings, projection)))
        scores = self._node("MatMul", states, self._node("Slice", positions, start, end, [3]))
        if from_key:
            return self._node("GatherElements", self._node("Transpose", scores, perm=[0, 1, 3, 2]), places, axis=2)
        return self._node("GatherElements", scores, places, axis=3)

    def _classify(self, states: str) -> str:
        first_token = self._node("Gather", states, 0, axis=1)
        is_roberta = self._kind == "roberta"
        pooler, head = ("classifier.dense", "classifier.out_proj") if is_roberta else ("pooler.dense", "classifier")
        pooled = self._node("Gelu" if self._kind == "deberta" else "Tanh", self._linear(first_token, pooler))
        return self._linear(pooled, head)

    def _linear(self, states: str, name: str) -> str:
        matrix, bias = self._weight(f"{name}.weight").T, self._weight(f"{name}.bias")
        product = self._multiply_in_int8(states, matrix) if self._in_int8 else self._node("MatMul", states, matrix)
        return self._node("Add", product, bias)

    def _multiply_in_int8(self, states: str, matrix: NDArray[np.float32]) -> str:
        """Round the states and each column of the matrix to whole steps of their own, and scale the product back."""
        steps = np.maximum(abs(matrix).max(axis=0) / INT8_LIMIT, np.finfo(np.float32).tiny)
        rounded, step, zero = (f"{part}_{len(self._graph.node)}" for part in ("rounded", "step", "zero"))
        self._graph.node.append(helper.make_node("DynamicQuantizeLinear", [states], [rounded, step, zero]))
        sums = self._node("MatMulInteger", rounded, (matrix / steps).round().astype(np.int8), zero)
        return self._node("Mul", self._node("Cast", sums, to=TensorProto.FLOAT), self._node("Mul", step, steps))

    def _normalise(self, states: str | NDArray[np.float32], name: str) -> str:
        scale, shift = self._weight(f"{name}.weight"), self._weight(f"{name}.bias")
        return self._node("LayerNormalization", states, scale, shift, epsilon=self._epsilon)

    def _weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._weights[name], np.float32)

    def _node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add an operator. Each input is the name of an earlier result, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: ArrayLike) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name
