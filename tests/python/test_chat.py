"""`latite export`, `latite chat` and the chat library, on one small model."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import latite
import pytest
import torch
import transformers
from chat_kit import byte_tokenizer, greedy, greedy_turns, random_model
from harness import BINARY
from latite._export.decoder import CHUNK
from latite._export.sampling import CANDIDATES, UNDECIDED, sample_likeliest, sample_sorted

ROOT = Path(__file__).parents[2]
PACKAGE = [sys.executable, "-m", "latite"]
CAPACITY = 700
QUESTIONS = ["Où est le 猫?", "Why?"]


def run(*words, stdin=b"", status=0, **environment):
    done = subprocess.run([*map(str, words)], input=stdin, capture_output=True, env=os.environ | environment)
    assert done.returncode == status, done.stderr.decode()
    return done.stdout.decode(), done.stderr.decode()


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The model in a folder, and its export by `latite chat FOLDER`."""
    folder, cache = tmp_path_factory.mktemp("model"), tmp_path_factory.mktemp("cache")
    model, tokenizer = random_model("llama"), byte_tokenizer()
    model.generation_config.update(do_sample=True, temperature=0.7, top_k=5)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    def chat_by_name():
        words = ["chat", folder, "--capacity", CAPACITY, "--target=host", "--temperature=0", "--max-tokens=8"]
        return run(*PACKAGE, *words, "--prompt=Hi", LATITE_PROGRAM_CACHE=str(cache))

    first = chat_by_name()
    (path,) = cache.glob("chat/*.ltp")
    return SimpleNamespace(**locals(), program=latite.load(path))


def test_a_name_is_exported_once(tiny):
    (first, first_notes), (second, second_notes) = tiny.first, tiny.chat_by_name()
    assert first == second == lines(greedy_turns(tiny.model, tiny.tokenizer, ["Hi"], 8))
    assert "exporting" in first_notes and "exporting" not in second_notes


def test_export_takes_the_options_of_lower(tiny, tmp_path):
    path = tmp_path / "m.ltp"
    options = ["--strict", "--target=host", "--precision=f16", "--quantize=q8", "--dim=tokens.0=1..8", "--self-test"]
    run(*PACKAGE, "export", tiny.folder, "-o", path, "--capacity=64", *options)
    program = latite.load(path)
    program.self_test()
    chat = latite.Chat(program, temperature=0, max_tokens=1)
    chat.send("A prompt of several chunks")
    want = tiny.model(torch.tensor([chat.tokens[:-1]])).logits[0, -1].detach()
    assert want[chat.tokens[-1]] > want.max() - 0.2
    assert path.stat().st_size < tiny.path.stat().st_size


def test_the_command_takes_turns_from_options_or_lines(tiny):
    words = [BINARY, "chat", tiny.path, "--temperature=0", "--max-tokens=12", "--system", " be very brief "]
    want = greedy_turns(tiny.model, tiny.tokenizer, QUESTIONS, 12, " be very brief ")
    out, notes = run(*words, *(f"--prompt={question}" for question in QUESTIONS))
    assert out == lines(want)
    (prompt, none), (_, cached) = re.findall(r"prompt: (\d+) tokens \((\d+) cached\).*reply: .* tokens/s", notes)
    assert none == "0" and int(cached) >= int(prompt)
    typed = ["\ufeff" + QUESTIONS[0], "", QUESTIONS[1], "/undo", QUESTIONS[1], "/clear", QUESTIONS[0]]
    assert run(*words, stdin="\r\n".join(typed).encode())[0] == lines([*want, *reversed(want)])


def test_the_command_goes_on_after_a_message_that_it_cannot_take(tiny):
    typed = lines([QUESTIONS[0], "x" * CAPACITY, "refuse", QUESTIONS[1]]).encode() + b"\xff\n"
    out, notes = run(BINARY, "chat", tiny.path, "--temperature=0", "--max-tokens=6", stdin=typed, status=1)
    assert out == lines(greedy_turns(tiny.model, tiny.tokenizer, QUESTIONS, 6))
    assert all(words in notes for words in ["context is full", "no refusals, please", "not UTF-8", "3 messages"])


def test_an_interrupt_ends_the_reply_and_not_the_chat(tiny):
    # This model's greedy reply would fill the context.
    words = [BINARY, "chat", tiny.path, "--temperature=0"]
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
    ) as chat:
        prompts = []
        for _ in range(2):
            chat.stdin.write(b"Hi\n")
            os.read(chat.stdout.fileno(), 1 << 16)
            chat.send_signal(signal.SIGINT)
            prompts.append(int(re.match(rb"prompt: (\d+)", chat.stderr.readline())[1]))
            os.read(chat.stdout.fileno(), 1 << 16)
        chat.stdin.close()
    assert chat.returncode == 0 and prompts[0] < prompts[1] < CAPACITY


def test_mistakes_are_explained(tiny, tmp_path):
    run(BINARY, "lower", ROOT / "demo/model.pt2", "-o", tmp_path / "demo.ltp", "--target=host")
    for words, status, advice in [
        (["export", "some/model", "-o", tmp_path / "m.ltp"], 1, "pip install"),
        (["chat", "some/model"], 1, "pip install"),
        (["chat", tmp_path / "missing.ltp"], 1, "missing.ltp"),
        (["chat", tmp_path / "demo.ltp"], 1, "latite export"),
        (["chat", tiny.path, "--quantize=q4"], 2, "exported already"),
        (["chat", tiny.path, "--temperature=nan"], 2, "temperature"),
        (["chat", tiny.path, "--top-p=1.5"], 2, "top-p"),
    ]:
        assert advice in run(BINARY, *words, status=status)[1]
    with pytest.raises(latite.OptionError, match="at most 1024"):
        latite.export(tiny.folder, capacity=2000)
    with pytest.raises(latite.ModelError, match="as a causal language model"):
        latite.export(tmp_path)
    random_model("gpt2").save_pretrained(tmp_path)
    with pytest.raises(latite.ModelError, match="tokenizer"):
        latite.export(tmp_path)


def build_c(source, folder):
    built = Path(BINARY).parent
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/capi/include", f"-L{built}", f"-Wl,-rpath,{built}"]
    run("cc", ROOT / source, *flags, "-llatite_c", "-o", folder / "app")
    return folder / "app"


def test_c_gives_the_reply_that_python_does(tiny, tmp_path):
    want = latite.Chat(tiny.program, system="be brief", seed=1, max_tokens=12).send("Hi").replace("\0", "\ufffd")
    assert run(build_c("capi/tests/chat.c", tmp_path), tiny.path)[0] == f"assistant: {want}"


def test_the_c_example_chats(tiny, tmp_path):
    # A long question leaves little room, so the reply ends soon, with an error.
    question = "y" * (CAPACITY - 20)
    out, notes = run(build_c("capi/examples/chat.c", tmp_path), tiny.path, question, status=1)
    (want,) = greedy_turns(tiny.model, tiny.tokenizer, [question], 11)
    assert out == want.replace("\0", "\ufffd") and "context is full" in notes


def test_a_long_prompt_goes_in_chunks_and_a_full_context_keeps_the_conversation(tiny):
    chat = latite.Chat(tiny.program, temperature=0)
    question = ("The quick brown fox. " * CAPACITY)[: CAPACITY - 20]
    pieces = []
    with pytest.raises(latite.ContextFullError, match=str(CAPACITY)):
        pieces.extend(chat.stream(question))
    assert chat.statistics["prompt_tokens"] > CHUNK
    assert chat.tokens == greedy(tiny.model, tiny.tokenizer, chat.messages[:1], chat.statistics["reply_tokens"])[0]
    kept = [{"role": "user", "content": question}, {"role": "assistant", "content": "".join(pieces)}]
    with pytest.raises(latite.ContextFullError):
        chat.send("More")
    assert len(chat.tokens) == CAPACITY and chat.messages == kept

    chat.messages = []
    chat.configure(max_tokens=4)
    chat.send(question[:-5])
    assert chat.statistics["cached_tokens"] > len(question) - 5
    assert chat.tokens == greedy(tiny.model, tiny.tokenizer, chat.messages[:1], 4)[0]


def test_a_reply_that_is_dropped_stays_as_far_as_it_was_read(tiny):
    chat = latite.Chat(tiny.program, temperature=0, max_tokens=10)
    dropped = chat.stream("Hi")
    start = next(dropped)
    later = chat.stream("Go on")
    assert list(dropped) == [] and list(later)
    assert chat.messages[1]["content"] == start
    assert chat.tokens == greedy(tiny.model, tiny.tokenizer, chat.messages[:-1], 10)[0]


def test_a_seed_repeats_a_reply_with_the_publishers_settings(tiny):
    replies = [latite.Chat(tiny.program, seed=seed, max_tokens=12).send("Hi") for seed in (1, 2)]
    words = ["--seed=1", "--temperature=0.7", "--top-k=5", "--max-tokens=12", "--prompt=Hi"]
    assert run(BINARY, "chat", tiny.path, *words)[0] == lines(replies[:1]) != lines(replies[1:])


def reference_distribution(logits, temperature, top_k, top_p):
    warpers = [
        transformers.TemperatureLogitsWarper(float(temperature)),
        transformers.TopKLogitsWarper(top_k or len(logits)),
        transformers.TopPLogitsWarper(top_p),
    ]
    return transformers.LogitsProcessorList(warpers)(None, logits.detach().double()[None])[0].softmax(0)


@pytest.mark.parametrize("settings", [(1.5, 12, 0.8), (1.0, 0, 1.0), (3.0, 0, 0.7)], ids=str)
def test_sampled_tokens_follow_the_reference_distribution(tiny, settings):
    draws, (temperature, top_k, top_p) = 300, settings
    chat = latite.Chat(tiny.program, temperature=temperature, top_k=top_k, top_p=top_p, max_tokens=1, seed=0)
    counts = torch.zeros(tiny.model.config.vocab_size)
    for _ in range(draws):
        chat.messages = []
        chat.send("Hi")
        counts[chat.tokens[-1]] += 1
    chances, order = reference_distribution(
        tiny.model(torch.tensor([chat.tokens[:-1]])).logits[0, -1], *settings
    ).sort()
    assert counts[order][chances == 0].sum() == 0
    # Kolmogorov and Smirnov's bound, which a right sampler passes for 999 seeds in 1,000.
    assert (counts[order].cumsum(0) / draws - chances.cumsum(0)).abs().max() < 1.95 / draws**0.5


def test_both_samplers_invert_the_reference_distribution():
    class Both(torch.nn.Module):
        def forward(self, logits, sampling):
            return sample_likeliest(logits, sampling), sample_sorted(logits, sampling)

    torch.manual_seed(0)
    logits = 2 * torch.randn(5003)
    # The likeliest tokens crowd a few groups, one of them the short last one.
    logits[-20:] += 5
    program = latite.lower(Both(), (logits, torch.ones(4)), strict=True, target="host")

    def choices(logits, *sampling):
        return [int(token) for token in program(logits, torch.tensor(sampling).float()).values()]

    left_to_sorting = 0
    past_the_candidates = [(2, 65, 1), (1, 100, 0.3), (2, 900, 0.8)]
    for settings in [(1, 1, 1), (2, CANDIDATES, 1), (0.7, 40, 0.9), (1, 0, 1), (1, 0, 0.3), *past_the_candidates]:
        chances, order = reference_distribution(logits, *settings).sort(descending=True)
        last = int((chances > 0).sum()) - 1
        for rank in {min(rank, last) for rank in (0, 1, 7, CANDIDATES - 1, CANDIDATES, 500)}:
            uniform = float(chances[:rank].sum() + chances[rank] / 2)
            quick, thorough = choices(logits, settings[0], settings[1] or 1 << 32, settings[2], uniform)
            assert thorough == order[rank]
            assert quick == thorough or (quick == UNDECIDED and not 0 < settings[1] <= CANDIDATES)
            left_to_sorting += quick == UNDECIDED
    assert left_to_sorting
    assert choices(torch.zeros(5003).index_fill(0, torch.tensor([77, 4000]), 1), 1, 1, 1, 0) == [77, 77]
    assert choices(logits.index_fill(0, torch.tensor(9), torch.nan), 1, 1, 1, 0) == [UNDECIDED] * 2
