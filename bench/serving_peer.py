"""ONNX Runtime behind FastAPI, as lean as that gets: no pydantic, and no thread pool."""

import os

import numpy as np
import onnxruntime
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # there is a process for each core
session = onnxruntime.InferenceSession(os.environ["MODEL"], options)
types = {"tensor(string)": object, "tensor(float)": np.float32, "tensor(double)": np.float64}
inputs = [(one.name, types[one.type], [-1, *one.shape[1:]]) for one in session.get_inputs()]
outputs = [one.name for one in session.get_outputs()]
app = FastAPI()


@app.post("/v1/models/adult:predict")
async def predict(request: Request) -> JSONResponse:
    rows = (await request.json())["instances"]
    feeds = {name: np.array([row[name] for row in rows], dtype).reshape(shape) for name, dtype, shape in inputs}
    columns = [result.tolist() for result in session.run(None, feeds)]
    return JSONResponse({"predictions": [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]})
