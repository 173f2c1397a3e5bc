"""Small language models with random weights, and what transformers makes them say."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
# With the default spread of weights, a model repeats one token whatever it reads.
COMMON = SIZES | {"vocab_size": 300, "initializer_range": 0.2, "max_position_embeddings": 1024}
SPECIAL = {"bos_token": "<s>", "eos_token": "<end>", "pad_token": "<pad>"}

# It uses what published templates do: Python's methods, namespaces, trimmed blocks and transformers' own additions.
TEMPLATE = """{{ bos_token }}
{%- set seen = namespace(turns=0) %}
{% for message in messages %}
    {% if message.content.startswith('refuse') %}{{ raise_exception('no refusals, please') }}{% endif %}
    {% if message.role == 'system' %}
{{ message['content'].strip().split(' ')[::-1] | join('-') }} in {{ strftime_now('%Y') | length }}
        {% continue %}
    {% endif %}
    {% set seen.turns = seen.turns + 1 %}
{{ message.role[0] | upper }}{{ seen.turns }}:{% generation %}{{ message.content }}{% endgeneration %}{{ eos_token }}
{% endfor %}
{% if add_generation_prompt and tools is none %}A{{ seen.turns + 1 }}:{% endif %}
"""


def byte_tokenizer(template=TEMPLATE):
    """A token for each byte, so that most characters take several."""
    vocabulary = [*SPECIAL.values(), *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({token: index for index, token in enumerate(vocabulary)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template, **SPECIAL)


def random_model(kind, **fields):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **COMMON | fields, bos_token_id=0, eos_token_id=1, pad_token_id=2)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def greedy(model, tokenizer, messages, most):
    """The tokens of the prompt and the reply, and the reply's text, less a character that the limit cut."""
    if tokenizer.chat_template:
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    else:
        prompt = tokenizer("".join(message["content"] for message in messages), return_tensors="pt")
    tokens = model.generate(**prompt, max_new_tokens=most, do_sample=False)[0].tolist()
    text = tokenizer.decode(tokens[prompt["input_ids"].shape[1] :], skip_special_tokens=True)
    return tokens, text if tokens[-1] == tokenizer.eos_token_id else text.rstrip("\ufffd")


def greedy_turns(model, tokenizer, questions, most, system=None):
    """The text of each reply."""
    messages = [{"role": "system", "content": system}] if system else []
    for question in questions:
        messages.append({"role": "user", "content": question})
        messages.append({"role": "assistant", "content": greedy(model, tokenizer, messages, most)[1]})
    return [message["content"] for message in messages if message["role"] == "assistant"]
