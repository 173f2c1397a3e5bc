"""Prints the token numbers of PyTorch's greedy answer in f32, to compare with `generate --ids`."""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=64)
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    message = [{"role": "user", "content": options.prompt}]
    prompt = tokenizer.apply_chat_template(message, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    answer = model.generate(**prompt, max_new_tokens=options.tokens, do_sample=False)[0, prompt["input_ids"].shape[1] :]
    print(*(token for token in answer.tolist() if token != tokenizer.eos_token_id))


if __name__ == "__main__":
    main()
