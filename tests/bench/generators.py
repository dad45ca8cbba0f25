"""Three engines that generate text, behind one interface. Each lives in a process of its own:

generators.py ENGINE       serves calls to a Chat, one JSON line each
"""

import json
import logging
import os
import sys
import time
from pathlib import Path

import engines

MOST_TOKENS = 4096


class Omkit:
    def __init__(self, path, threads):
        from ge.rt2 import Model

        self.session = Model(path, threads=threads).session()
        self.rewind = self.session.rewind

    def append(self, tokens):
        import numpy as np

        mask = np.ones((1, self.session.length + len(tokens)), np.int64)
        return self.session.run({"input_ids": np.array([tokens]), "attention_mask": mask})[0]


class GenAi:
    def __init__(self, path, threads):
        import onnxruntime_genai as genai

        config = genai.Config(str(Path(path).parent))
        options = {"session_options": {"intra_op_num_threads": threads}}
        config.overlay(json.dumps({"model": {"decoder": options}}))
        self.model = genai.Model(config)
        parameters = genai.GeneratorParams(self.model)
        parameters.set_search_options(max_length=MOST_TOKENS)
        self.generator = genai.Generator(self.model, parameters)
        self.rewind = self.generator.rewind_to

    def append(self, tokens):
        self.generator.append_tokens(tokens)
        return self.generator.get_logits()


class LlamaCpp:
    def __init__(self, path, threads):
        import llama_cpp as api

        self.api = api
        logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
        api.llama_backend_init()
        model = api.llama_model_load_from_file(path.encode(), api.llama_model_default_params())
        options = api.llama_context_default_params()
        options.n_ctx = options.n_batch = MOST_TOKENS
        options.n_threads = options.n_threads_batch = threads
        self.context = api.llama_init_from_model(model, options)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def rewind(self, length):
        self.api.llama_memory_seq_rm(self.api.llama_get_memory(self.context), 0, length, -1)

    def append(self, tokens):
        import numpy as np

        array = (self.api.llama_token * len(tokens))(*tokens)
        if self.api.llama_decode(self.context, self.api.llama_batch_get_one(array, len(tokens))):
            sys.exit("llama.cpp could not decode")
        logits = self.api.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.vocabulary,))


GENERATORS = {"omkit": Omkit, "ONNX Runtime GenAI": GenAi, "llama.cpp": LlamaCpp}


class Chat:
    def __init__(self, engine_type):
        self.engine_type = engine_type
        self.length = 0

    def load(self, path, threads):
        self.engine = self.engine_type(path, threads)

    def time(self, length, runs):
        """Keeps so many tokens, and appends each list. Returns the seconds and the next token."""
        if length < self.length:
            self.engine.rewind(length)
        seconds = []
        for tokens in runs:
            start = time.perf_counter()
            best = int(self.engine.append(tokens).argmax())
            seconds.append(time.perf_counter() - start)
        self.length = length + sum(map(len, runs))
        return seconds, best

    def peak_bytes(self):
        return engines.peak_bytes()


if __name__ == "__main__":
    # NumPy's own threads would spin beside the engine's.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    engines.serve(Chat(GENERATORS[sys.argv[1]]))
