"""A streaming chat with a model that speaks ChatML, such as SmolLM2 or Qwen.

    pip install 'tokenizers<1'  # The interface that transformers installs too.
    python chat.py model.om tokenizer.json

/undo takes back the last turn, and /reset all of them. Ctrl-C takes back a turn in progress.
"""

import argparse
import sys

import numpy as np
from ge.rt2 import Error, Model
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

START, END = "<|im_start|>", "<|im_end|>"
PIECE = 512  # A run's memory grows with its tokens, and longer runs are no quicker.


def next_token(session, tokens):
    """Appends the tokens to the session's, and picks the likeliest one to follow."""
    total = session.length + len(tokens)
    feeds = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(session.length, total, dtype=np.int64)[None],
    }
    logits = session.run({info.name: feeds[info.name] for info in session.inputs})[0]
    return int(logits[0, -1].argmax())


def generate(session, prompt, stop, limit):
    for start in range(0, len(prompt), PIECE):
        token = next_token(session, prompt[start : start + PIECE])
    for _ in range(limit):
        if token == stop:
            return
        yield token
        token = next_token(session, [token])


def prompt_of(tokenizer, question, is_first):
    def plain(text):
        return tokenizer.encode(text, add_special_tokens=False).ids

    start, end = tokenizer.token_to_id(START), tokenizer.token_to_id(END)
    closing = [] if is_first else [end, *plain("\n")]
    asking = [start, *plain(f"user\n{question}"), end, *plain("\n")]
    return [*closing, *asking, start, *plain("assistant\n")]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("tokenizer")
    parser.add_argument("--max_tokens", type=int, default=256)
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(args.tokenizer)
    tokenizer.encode_special_tokens = True  # A marker that the user types is only text.
    stop = tokenizer.token_to_id(END)
    if stop is None:
        sys.exit(f"{args.tokenizer} has no {END}; write your model's chat format in prompt_of")
    session = Model(args.model).session()
    turns = []  # The session's length before each.
    for line in sys.stdin:
        question = line.strip()
        if question == "/undo":
            session.rewind(turns.pop() if turns else 0)
        elif question == "/reset":
            session.reset()
            turns.clear()
        elif question:
            prompt = prompt_of(tokenizer, question, is_first=not turns)
            turns.append(session.length)
            text = DecodeStream(skip_special_tokens=True)  # A character may span tokens.
            try:
                for token in generate(session, prompt, stop, args.max_tokens):
                    print(text.step(tokenizer, token) or "", end="", flush=True)
            except (KeyboardInterrupt, Error) as error:  # Such as a chat that outgrows the model.
                session.rewind(turns.pop())
                print(f" [taken back] {error}", end="")
            print(flush=True)


if __name__ == "__main__":
    main()
