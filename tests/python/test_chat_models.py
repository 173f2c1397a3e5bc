"""Architectures that `latite.export` must give transformers' own greedy tokens for."""

import json
import subprocess

import latite
import numpy as np
import pytest
import torch
from chat_kit import byte_tokenizer, greedy, random_model
from harness import BINARY

GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
WINDOWED = GROUPED | {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
ARCHITECTURES = {
    "qwen3": WINDOWED | {"use_sliding_window": True},
    "gemma3_text": WINDOWED | {"tie_word_embeddings": False},
    "phi3": {"sliding_window": 8},
    "gpt2": {},
    "qwen3_moe": GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "lfm2": {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
}


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_greedy_tokens_are_those_of_transformers(kind, tmp_path):
    model = random_model(kind, **ARCHITECTURES[kind])
    # GPT-2 also stands for the models that have no template, and those whose publisher set a penalty.
    tokenizer = byte_tokenizer(None) if kind == "gpt2" else byte_tokenizer()
    model.generation_config.repetition_penalty = 1.5 if kind == "gpt2" else None
    program = latite.export(model, tmp_path / "m.ltp", tokenizer=tokenizer, strict=True, target="host")
    lines = subprocess.check_output([BINARY, "inspect", tmp_path / "m.ltp"], text=True).splitlines()
    assert {line.endswith("grows with use") for line in lines if line.startswith(("state keys", "state val"))} == {True}
    chat = latite.Chat(program, max_tokens=20)
    # The third turn goes back to the first one's end.
    for kept, question in [(0, "Hello"), (2, "And then?"), (2, "Or else?")]:
        chat.messages = chat.messages[:kept]
        chat.send(question)
        assert chat.tokens == greedy(model, tokenizer, chat.messages[:-1], 20)[0]
        assert len(set(chat.tokens[chat.statistics["prompt_tokens"] :])) > 4


def test_an_export_never_replaces_the_weights(tmp_path):
    random_model("gpt2").save_pretrained(tmp_path)
    with pytest.raises(latite.OptionError, match="a file of the model"):
        latite.export(tmp_path, tmp_path / "model.safetensors")


def test_a_model_that_ignores_the_cache_is_refused():
    with pytest.raises(latite.ModelError, match="static cache"):
        latite.export(random_model("openai-gpt"), tokenizer=byte_tokenizer())


def device_bytes(path, position):
    """With the one step at this position."""
    inputs = path.with_suffix(".npz")
    np.savez(inputs, tokens=[5], position=position, sampling=np.ones(4, np.float32))
    words = [BINARY, "bench", path, "--inputs", inputs, "--seconds=0.01", "--json"]
    return json.loads(subprocess.check_output(words))["device_bytes"]


@pytest.mark.parametrize("quantize_cache", [False, True], ids=["f32", "i8"])
def test_the_cache_grows_with_the_conversation(quantize_cache, tmp_path):
    capacity, tokenizer, path = 32768, byte_tokenizer(), tmp_path / "m.ltp"
    model = random_model("qwen3", **ARCHITECTURES["qwen3"], max_position_embeddings=capacity)
    options = {"capacity": capacity, "quantize_cache": quantize_cache, "target": "host"}
    chat = latite.Chat(latite.export(model, path, tokenizer=tokenizer, strict=True, **options), max_tokens=24)
    whole = json.loads(subprocess.check_output([BINARY, "inspect", path, "--json"]))["state_bytes"]
    start, later = device_bytes(path, 0), device_bytes(path, 4000)
    assert start < whole / 5 and whole / 5 < later - start < whole / 4

    # It doubles within the first reply, and again up to 4,096 rows. The last turn goes back.
    for kept, length in [(0, 235), (2, 430), (4, 1100), (2, 9)]:
        chat.messages = chat.messages[:kept]
        chat.send(("The quick brown fox. " * length)[:length])
        prompt = chat.statistics["prompt_tokens"]
        assert kept == 0 or chat.statistics["cached_tokens"] > 235
        if quantize_cache:
            logits = model(torch.tensor([chat.tokens[:-1]])).logits[0, prompt - 1 :]
            assert (logits.amax(1) - logits[range(len(logits)), chat.tokens[prompt:]]).max() < 0.2
        else:
            assert chat.tokens == greedy(model, tokenizer, chat.messages[:-1], 24)[0]


def test_a_cache_and_weights_of_few_bits_choose_likely_tokens(tmp_path):
    model, tokenizer, path = random_model("qwen3", **GROUPED), byte_tokenizer(), tmp_path / "m.ltp"
    (tmp_path / "text").write_text("\ufeff" + "The quick brown fox jumps over the lazy dog. " * 7)
    options = {"quantize": "q6", "quantize_cache": True, "calibrate_text": tmp_path / "text", "target": "host"}
    program = latite.export(model, path, tokenizer=tokenizer, capacity=256, strict=True, **options)
    chat = latite.Chat(program, max_tokens=20)
    chat.send("Hello")
    start = chat.statistics["prompt_tokens"]
    logits = model(torch.tensor([chat.tokens[:-1]])).logits[0, start - 1 :]
    shortfalls = logits.amax(1) - logits[range(20), chat.tokens[start:]]
    assert shortfalls.max() < 0.5 and (shortfalls == 0).sum() > 12

    states = json.loads(subprocess.check_output([BINARY, "inspect", path, "--json"]))["states"]
    assert [state["dtype"] for state in states if state["name"].startswith(("keys", "values"))] == ["i8"] * 4
