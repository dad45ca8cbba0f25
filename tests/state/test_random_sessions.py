"""Random runs, rewinds, resets and failures, against the same model without --state."""

import numpy as np
import pytest
from ge.rt2 import Error
from support import language_models as models
from support.language_models import FORMS, GROUPS, SIZE, STATE, with_late_check
from support.models import assert_outputs, compile_model, onnxruntime_outputs, random

MOVES = 150


class ByHand:
    """What a user does without --state. Subclasses know their model's inputs."""

    def __init__(self, model, rng):
        self.model, self.rng = model, rng
        self.reset()

    def reset(self):
        self.batch = int(self.rng.integers(1, 4))
        self.past = self.start()

    def ids(self, most):
        return self.rng.integers(0, 50, (self.batch, self.rng.integers(1, most + 1)))

    def run(self, feeds):
        first, *present, ok = self.model.run(feeds | self.past)
        for name, array in zip(self.past, present, strict=True):
            if len(array):  # A merged decoder's stand-in for what it keeps has no batch.
                self.past[name] = array
        return [first, ok]


class Decoder(ByHand):
    def start(self):
        self.mask = np.ones((self.batch, 0), np.int64)
        pasts = (info for info in self.model.inputs if info.name.startswith("past"))
        return {i.name: np.zeros((self.batch, GROUPS, 0, SIZE), i.dtype) for i in pasts}

    @property
    def length(self):
        return self.mask.shape[1]

    def feeds(self):
        ids = self.ids(self.rng.choice([1, 1, 5, 70 if self.length < 300 else 1]))
        new = np.ones_like(ids)
        takes_positions = any(info.name == "position_ids" for info in self.model.inputs)
        if self.length == 0:
            for row in new[1:]:
                row[self.rng.integers(1, len(row) + 1) :] = 0
        mask = np.hstack([self.mask, new[:, ::-1] if takes_positions else new])
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, self.length :]
        feeds = {"input_ids": ids, "attention_mask": mask}
        return feeds | {"position_ids": positions} if takes_positions else feeds

    def spoil(self, feeds):
        """With a shorter history, GroupQueryAttention writes over keys that are still needed."""
        mask = feeds["attention_mask"].copy()
        mask[:, 1 : self.length] = 0
        return feeds | {"attention_mask": mask}

    def run(self, feeds):
        self.mask = feeds["attention_mask"]
        return super().run(feeds)

    def rewind(self, length):
        if length == 0:
            return self.reset()
        self.mask = self.mask[:, :length]
        self.past = {name: array[:, :, :length] for name, array in self.past.items()}


class MergedDecoder(ByHand):
    def start(self):
        self.encoded = random(self.batch, self.rng.integers(1, 9), SIZE)
        return dict.fromkeys(["past_own", "past_cross"], random(self.batch, 1, 0, SIZE))

    @property
    def length(self):
        return self.past["past_own"].shape[2]

    def feeds(self):
        cached = [self.past["past_cross"].size > 0 and bool(self.rng.random() < 0.9)]
        return {"input_ids": self.ids(3), "encoded": self.encoded, "use_cache_branch": cached}

    def spoil(self, feeds):
        return feeds | {"encoded": -self.encoded, "use_cache_branch": [False]}

    def rewind(self, length):
        self.past["past_own"] = self.past["past_own"][:, :, :length]


class Streaming(ByHand):
    length = 0

    def start(self):
        shapes = {"past_frames": (self.batch, 8, 2), "past_hidden": (1, self.batch, 6)}
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def feeds(self):
        return {"input_ids": self.ids(6)}

    def spoil(self, feeds):
        return feeds

    def rewind(self, length):
        self.reset()


CASES = {
    **{form: (lambda form=form: models.decoder(form), Decoder, STATE) for form in FORMS},
    "merged": (models.merged_decoder, MergedDecoder, "--state=past_*:present_*"),
    "streaming": (models.streaming, Streaming, "--state=past_*:present_*"),
}


def fail(session, by_hand, rng):
    feeds = by_hand.feeds() | {"index": [0]}
    ids = feeds["input_ids"]
    spoilt, message = [
        (by_hand.spoil(feeds) | {"index": [5]}, "index 5 is out of range"),
        (feeds | {"input_ids": ids + 50}, "is out of range"),
        (feeds | {"input_ids": ids[0]}, "input 'input_ids': expected"),
    ][rng.choice([0, 0, 1, 2])]
    with pytest.raises(Error, match=message):
        session.run(spoilt)


def play(source, kind, flag, seed, **tolerance):
    rng = np.random.default_rng(seed)
    by_hand = kind(compile_model(with_late_check(source)), rng)
    session = compile_model(source, flag).session()
    for move in rng.choice(["run", "fail", "rewind", "reset"], MOVES, p=[0.6, 0.24, 0.12, 0.04]):
        if move == "run":
            feeds = by_hand.feeds() | {"index": [0]}
            assert_outputs(session.run(feeds), by_hand.run(feeds), **tolerance)
        elif move == "fail":
            fail(session, by_hand, rng)
        elif move == "rewind":
            with pytest.raises(Error, match="cannot rewind"):
                session.rewind(by_hand.length + 1)
            length = rng.integers(0, by_hand.length + 1)
            session.rewind(length)
            by_hand.rewind(length)
        else:
            session.reset()
            by_hand.reset()
        assert session.length == by_hand.length


@pytest.mark.parametrize("case", CASES)
def test_a_session_answers_as_the_model_does_without_state(case):
    make, kind, flag = CASES[case]
    play(make(), kind, flag, seed=len(case))


@pytest.mark.parametrize("form", FORMS)
def test_a_float16_session_does_too(form):
    """It rounds the newest keys before it attends to them, and not after."""
    play(models.decoder(form, dtype=np.float16), Decoder, STATE, seed=1, rtol=0, atol=0.05)


@pytest.mark.parametrize("form", FORMS)
def test_a_token_at_a_time_gives_what_onnxruntime_gives_for_them_all(form):
    source, ids = models.decoder(form), np.arange(40).reshape(2, 20)
    model = compile_model(source, STATE)

    def feeds(first, end):
        positions = np.tile(np.arange(first, end), (2, 1))
        known = {"input_ids": ids[:, first:end], "position_ids": positions}
        return {i.name: known.get(i.name, np.ones((2, end), np.int64)) for i in model.inputs}

    empty = {info.name: random(2, GROUPS, 0, SIZE) for info in model.states}
    expected = onnxruntime_outputs(source, feeds(0, 20) | empty)[0]
    session = model.session()
    parts = [session.run(feeds(*span))[0] for span in [(0, 7), *((i, i + 1) for i in range(7, 20))]]
    assert_outputs([np.concatenate(parts, 1)], [expected], atol=1e-4)
