"""Builds one ONNX file with Polygraphy, and runs it on saved inputs. It runs in the target's Python.

    python polygraphy_run.py JOB_JSON MODEL SAMPLE.npz...

The outputs of SAMPLE.npz go into SAMPLE.outputs.npz.
"""

import json
import sys
from pathlib import Path

import numpy as np
from polygraphy.backend import trt as backend
from polygraphy.mod.trt_importer import lazy_import_trt


def main(job_json: str, model: str, *samples: str) -> None:
    job, trt, profile = json.loads(job_json), lazy_import_trt(), backend.Profile()
    network = backend.network_from_onnx_path(model, strongly_typed=job["strongly_typed"])
    for tensor in map(network[1].get_input, range(network[1].num_inputs)):
        if tensor.is_shape_tensor:  # Its profile holds values, and not sizes.
            values = np.stack([np.load(sample)[tensor.name].ravel() for sample in samples])
            profile.add(tensor.name, values.min(0).tolist(), values[0].tolist(), values.max(0).tolist())
        elif -1 in tensor.shape:
            profile.add(tensor.name, **job["profile"][tensor.name])
    sources = job["settings"].get("tactic_sources")
    config = backend.CreateConfig(
        profiles=[profile],
        builder_optimization_level=job["settings"].get("optimization_level"),
        tactic_sources=sources and [bit for name, bit in trt.TacticSource.__members__.items() if sources.get(name, 1)],
        **dict.fromkeys(job["flags"], True),
    )
    with backend.TrtRunner(backend.engine_from_network(network, config)) as runner:
        types = {name: each.dtype.numpy() for name, each in runner.get_input_metadata(use_numpy_dtypes=False).items()}
        for sample in map(Path, samples):
            inputs = np.load(sample)
            outputs = runner.infer({name: inputs[name].astype(dtype) for name, dtype in types.items()})
            np.savez(sample.with_suffix(".outputs.npz"), **outputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
