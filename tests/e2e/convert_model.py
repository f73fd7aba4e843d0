"""Converts SmolLM2-135M-Instruct (Hugging Face, Apache-2.0) to a GGUF file for llama.cpp.

Usage: convert_model.py FOLDER, which gets model.gguf and the model's tokenizer.json.
"""

import json
import shutil
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

Q8 = gguf.GGMLQuantizationType.Q8_0


def fetch(name):
    return Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name))


def describe_model(out, config):
    out.add_name("SmolLM2-135M-Instruct")
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    out.add_quantization_version(gguf.GGML_QUANT_VERSION)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_rope_freq_base(float(config["rope_theta"]))
    out.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    out.add_vocab_size(config["vocab_size"])


def describe_tokenizer(out, config):
    tokenizer = json.loads(fetch("tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens])
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)
    out.add_chat_template(json.loads(fetch("tokenizer_config.json").read_bytes())["chat_template"])


def add_tensors(out, config):
    # safetensors: an 8-byte length, a JSON index, then the raw tensors.
    raw = fetch("model.safetensors").read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    index = json.loads(raw[8:start])
    index.pop("__metadata__", None)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, info in index.items():
        assert info["dtype"] == "BF16", (name, info["dtype"])
        low, high = info["data_offsets"]
        bits = np.frombuffer(raw[start + low : start + high], "<u2").astype(np.uint32) << 16
        tensor = bits.view(np.float32).reshape(info["shape"])
        # The checkpoint rotates row i with row i + d/2 of a head; llama.cpp rotates neighbours.
        if heads := rotated.get(name.split(".")[-2]):
            halves = np.split(tensor.reshape(heads, -1, tensor.shape[1]), 2, axis=1)
            tensor = np.stack(halves, axis=2).reshape(tensor.shape)
        target = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 2:
            out.add_tensor(target, gguf.quantize(tensor, Q8), raw_dtype=Q8)
        else:
            out.add_tensor(target, tensor)


def main(folder):
    config = json.loads(fetch("config.json").read_bytes())
    out = gguf.GGUFWriter(folder / "model.partial", "llama")
    describe_model(out, config)
    describe_tokenizer(out, config)
    add_tensors(out, config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    shutil.copy(fetch("tokenizer.json"), folder)
    (folder / "model.partial").rename(folder / "model.gguf")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
