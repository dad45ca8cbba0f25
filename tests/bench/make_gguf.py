"""Writes a published Llama model for llama.cpp, and has that quantise it to Q4_0. It takes token
numbers, so it has no tokenizer.

make_gguf.py FOLDER_OF_THE_MODEL OUTPUT.gguf
"""

import ctypes
import json
import logging
import sys
from pathlib import Path

import gguf
import llama_cpp
import numpy as np


def tensors_in(path):
    """Of a safetensors file that holds bfloat16."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", entry
            begin, end = entry["data_offsets"]
            bits = np.frombuffer(data[start + begin : start + end], np.uint16).astype(np.uint32)
            yield name, (bits << 16).view(np.float32).reshape(entry["shape"])


def write_floats(folder, path):
    config = json.loads((folder / "config.json").read_text())
    size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in tensors_in(folder / "model.safetensors"):
        # llama.cpp rotates neighbouring features, where the published model pairs the two halves.
        rotates = name.endswith(("q_proj.weight", "k_proj.weight"))
        paired = (
            tensor.reshape(-1, 2, size // 2, tensor.shape[1]).swapaxes(1, 2) if rotates else tensor
        )
        writer.add_tensor(names.get_name(name, [".weight"]), paired.reshape(tensor.shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(folder, output):
    floats, partial = output.with_suffix(".floats"), output.with_suffix(".partial")
    write_floats(folder, floats)
    logging.getLogger("llama-cpp-python").setLevel(logging.ERROR)
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    failed = llama_cpp.llama_model_quantize(bytes(floats), bytes(partial), ctypes.byref(options))
    floats.unlink()
    if failed:
        sys.exit("llama.cpp could not quantise the model")
    partial.rename(output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
