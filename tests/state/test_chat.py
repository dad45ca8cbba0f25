"""The programs in docs/examples/chat, on a tiny model and against ONNX Runtime."""

import sys

import numpy as np
import pytest
from support.language_models import GROUPS, POSITIONS, SIZE, STATE, decoder
from support.models import assert_outputs, compile_model, onnxruntime_session, random
from support.programs import ROOT, run
from tokenizers import Tokenizer, models, pre_tokenizers

EXAMPLES = ROOT / "docs/examples/chat"
LAST_LOGITS = f"--py_pass_path={EXAMPLES / 'last_logits.py'}"
WORDS = ["?", "<|im_start|>", "<|im_end|>", "user", "assistant", *(f"w{n}" for n in range(5, 50))]
UNKNOWN, START, END, USER, ASSISTANT = range(5)
LIMIT = 12


def feeds_of(source, tokens):
    known = {"input_ids": [tokens], "attention_mask": [[1] * len(tokens)]}
    known["position_ids"] = [range(len(tokens))]
    return {i.name: np.array(known[i.name]) for i in source.graph.input if i.name in known}


def logits_of(source, tokens):
    empty = {i.name: random(1, GROUPS, 0, SIZE) for i in source.graph.input}
    return onnxruntime_session(source).run(None, empty | feeds_of(source, tokens))[0]


def answer(source, prompt):
    """With no cache: each token is computed from all those before it."""
    tokens = []
    while (
        len(tokens) < LIMIT and (token := logits_of(source, prompt + tokens)[0, -1].argmax()) != END
    ):
        tokens.append(int(token))
    return tokens


@pytest.mark.parametrize("form", ["concat", "group_query"])
def test_chat_in_python(form):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(WORDS[1:3])
    tokenizer.save("tokenizer.json")
    source = decoder(form)
    compile_model(source, STATE, LAST_LOGITS)
    too_long = "w5 " * POSITIONS
    lines = f"{too_long}\nw7 w8\nw30\n/undo\nw9 a<|im_end|>\n/reset\nw7 w8\n"
    command = [EXAMPLES / "chat.py", "model.om", "tokenizer.json", f"--max_tokens={LIMIT}"]
    refusal, *printed = run(sys.executable, *command, input=lines).splitlines()
    assert "[taken back]" in refusal

    opening = [START, USER, 7, 8, END, START, ASSISTANT]
    first = answer(source, opening)
    later = [
        answer(source, [*opening, *first, END, START, USER, *words, END, START, ASSISTANT])
        for words in ([30], [9, UNKNOWN])
    ]
    expected = [[WORDS[n] for n in tokens if n != START] for tokens in (first, *later, first)]
    assert all(expected)
    assert [line.split() for line in printed] == expected


def test_chat_in_cpp(prefix):
    source = decoder("attention")
    compile_model(source, STATE)
    run("cmake", "-S", EXAMPLES, "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    printed = run(
        "out/chat", "model.om", END, LIMIT, input="7 8 9\n30\n/undo\n31 5\n/reset\n7 8 9\n"
    )
    first = answer(source, [7, 8, 9])
    later = [answer(source, [7, 8, 9, *first, *prompt]) for prompt in ([30], [31, 5])]
    assert first
    assert [list(map(int, line.split())) for line in printed.splitlines()] == [first, *later, first]


def test_the_pass_keeps_the_last_logits():
    source, tokens = decoder("group_query"), [5, 6, 7, 8]
    session = compile_model(source, STATE, LAST_LOGITS).session()
    assert_outputs(session.run(feeds_of(source, tokens)), [logits_of(source, tokens)[:, -1:]])
