"""Makes small ONNX files, and looks at what Bivy imports from them."""

import json

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from bivy._engine import Engine
from bivy._onnx import ask_about


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def parse(text, opset=17, producer="", **initializers):
    """A model from its graph in ONNX's text syntax."""
    opsets = f'["": {opset}, "ai.onnx.ml": 3, "own": 1]'
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: {opsets}, producer_name: "{producer}">\n{text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in initializers.items())
    return model


def runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def runtime_in_batches(model, feeds, batch):
    """What a file with a fixed batch gives for more rows than that."""
    starts = range(0, len(next(iter(feeds.values()))), batch)
    parts = [runtime(model, {name: x[start : start + batch] for name, x in feeds.items()}) for start in starts]
    return [np.concatenate(results) for results in zip(*parts, strict=True)]


class Imported:
    """The graph that the engine makes of a model, or of the file at a path, in a session of its own."""

    def __init__(self, model, shapes=None):
        self.engine = Engine()
        fields = {"shapes": shapes or {}, "data": [], "loss": None}
        if isinstance(model, onnx.ModelProto):
            reply = ask_about(self.engine, "import_onnx", model.SerializeToString(), {}, **fields)
        else:
            reply = self.engine.ask("import_onnx", path=str(model), **fields)
        self.notes, self.training_notes = reply.result["notes"], reply.result["training_notes"]
        self.graph = json.loads(reply.result["graph"])
        self.outputs = self.graph["outputs"]
        self.engine.ask("open_session", reply.tensors, graph=reply.result["graph"], threads=1, seed=0, device="")

    def names(self, role):
        return {variable["name"] for variable in self.graph["variables"] if variable["role"] == role}

    def run(self, feeds, output="output"):
        return self.engine.ask("run_session", feeds, fetches=[self.outputs[output]]).tensors["0"]

    def variables(self):
        return self.engine.ask("session_variables").tensors
