"""Ways to run a model. Each returns the file, which `locate` finds, and the inputs to time."""

import numpy as np


def sample_inputs(source):
    return dict(np.load(source.with_suffix(".npz")))


def as_exported(model, locate):
    source = locate(model)
    return source, [sample_inputs(source)]


def batch_of_eight(model, locate):
    source, [sample] = as_exported(model, locate)
    if "image" in sample:  # Their batch is fixed when they are exported.
        return as_exported(f"{model}_batch8", locate)
    return source, [{name: np.concatenate([one] * 8) for name, one in sample.items()}]


def changing_length(model, locate):
    source, [sample] = as_exported(model, locate)
    full = sample["input_ids"].shape[1]
    lengths = np.random.default_rng(0).choice(np.arange(full // 4, full), 8, replace=False)
    return source, [{name: x[:, :n] for name, x in sample.items()} for n in lengths]


def decoding(model, locate):
    source, [sample] = as_exported(model, locate)
    return source, [
        {name: x[:, :, :past] if name.startswith("past") else x for name, x in sample.items()}
        for past in range(33, 65)
    ]
