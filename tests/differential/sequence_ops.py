"""Draws of sequences and optionals, in and out of branches and loops.

A list is followed as the length of each of its elements along one axis, in each run.
"""

import numpy as np
from differential.draft import RUNS, Value, fixed, require
from onnx import TensorProto, helper

FLOAT, BOOL, INT64 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT64
TENSOR = helper.make_tensor_type_proto(FLOAT, None)
LIST = helper.make_sequence_type_proto(TENSOR)
OPTIONAL = helper.make_optional_type_proto(TENSOR)
FLAG = helper.make_tensor_type_proto(BOOL, [])


def body(g, types, build):
    """`build` takes the inputs' names, and returns the outputs' names and types."""
    names = [g.fresh() for _ in types]
    outer, g.nodes = g.nodes, []
    try:
        made = build(*names)
        own = {name for node in g.nodes for name in node.output}
        outputs = [
            helper.make_value_info(name if name in own else g.node("Identity", name), kind)
            for name, kind in made
        ]
        inputs = list(map(helper.make_value_info, names, types))
        return helper.make_graph(g.nodes, g.fresh(), inputs, outputs)
    finally:
        g.nodes = outer


def rounding(g, op, *inputs):
    """As Draft.op, for operands whose shapes change from trip to trip."""
    name = g.node(op, *inputs)
    g.note(shaken=list(range(len(inputs))), blurred=0 if op == "Add" else 2e-6)
    return name


def scalars(g, numbers, dtype=np.int64):
    """One for each run."""
    if len(set(numbers)) == 1 and g.chance(0.7):
        return g.constant(dtype(numbers[0]))
    return g.feed([np.array(number, dtype) for number in numbers], [])


def trip_counts(g, least=0):
    return (
        fixed(g.pick(1, 2, 3)) if g.chance(0.3) else [g.pick(least, 1, 2, 7) for _ in range(RUNS)]
    )


class Lists:
    """Makes and edits lists whose elements are like x, but for their lengths along one axis.

    An edit is a pair of functions. One adds its nodes, given the names of the list and a counter.
    The other does the same to one run's lengths, given the run and the counter's value.
    """

    def __init__(self, g, x):
        self.g, self.x, self.axis = g, x, g.axis(x)
        self.full = x.dims[self.axis]

    def number(self, value):
        return self.g.constant(np.int64(value))

    def start(self):
        g = self.g
        form = g.pick("empty", "items", "split")
        if form == "empty":
            return g.node("SequenceEmpty"), [[] for _ in range(RUNS)]
        if form == "items":
            items = [rounding(g, g.pick("Sin", "Neg"), self.x) for _ in range(g.pick(1, 2, 3))]
            return g.node("SequenceConstruct", *items), [[n] * len(items) for n in self.full]
        chunk = max(g.pick(1, 2, 3), max(self.full) // 4)
        name = g.node("SplitToSequence", self.x, self.number(chunk), axis=self.axis)
        return name, [[min(chunk, n - at) for at in range(0, n, chunk)] for n in self.full]

    def element(self, counter, ragged):
        g = self.g
        moved = rounding(g, "Add", self.x, rounding(g, "Sin", g.node("Cast", counter, to=FLOAT)))
        if not ragged:
            return moved
        end = g.node("Unsqueeze", g.node("Mod", counter, self.number(3)), g.ints(0))
        return g.node("Slice", moved, g.ints(0), end, g.ints(self.axis))

    def place(self, places_past_end):
        """Returns the two functions of a position, which is valid if there is any."""
        g, step, form = self.g, self.g.pick(1, 2, 5), self.g.pick("first", "any", "negative")

        def emit(name, counter):
            if form == "first":
                return self.number(0)
            length = g.node("SequenceLength", name)
            count = g.node("Add", length, self.number(places_past_end))
            at = g.node("Mod", g.node("Mul", counter, self.number(step)), count)
            return g.node("Sub", at, length) if form == "negative" and not places_past_end else at

        def follow(lengths, counter):
            return 0 if form == "first" else counter * step % (len(lengths) + places_past_end)

        return emit, follow

    def insert(self):
        ragged, at_end, (position, place) = self.g.chance(0.5), self.g.chance(0.5), self.place(1)

        def emit(name, counter):
            where = [] if at_end else [position(name, counter)]
            return self.g.node("SequenceInsert", name, self.element(counter, ragged), *where)

        def follow(lengths, run, counter):
            size = min(counter % 3, self.full[run]) if ragged else self.full[run]
            lengths.insert(len(lengths) if at_end else place(lengths, counter), size)

        return emit, follow

    def erase(self):
        at_end, (position, place) = self.g.chance(0.3), self.place(0)

        def emit(name, counter):
            where = [] if at_end else [position(name, counter)]
            return self.g.node("SequenceErase", name, *where)

        def follow(lengths, _run, counter):
            require(lengths)
            del lengths[-1 if at_end else place(lengths, counter)]

        return emit, follow

    def repeat_one(self):
        position, place = self.place(0)

        def emit(name, counter):
            old = self.g.node("SequenceAt", name, position(name, counter))
            return self.g.node("SequenceInsert", name, rounding(self.g, "Cos", old))

        def follow(lengths, _run, counter):
            require(lengths)
            lengths.append(lengths[place(lengths, counter)])

        return emit, follow

    def assign(self):
        g = self.g

        def emit(name, counter):
            at = g.node("Mod", counter, g.node("SequenceLength", name))
            less = g.node("SequenceErase", name, at)
            return g.node("SequenceInsert", less, self.element(counter, True), at)

        def follow(lengths, run, counter):
            require(lengths)
            lengths[counter % len(lengths)] = min(counter % 3, self.full[run])

        return emit, follow

    def guarded(self, depth):
        """Edits only a list that is longer than some length."""
        g, least, (edit, effect) = self.g, self.g.pick(0, 0, 2), self.edits(depth + 1)

        def emit(name, counter):
            long = g.node("Greater", g.node("SequenceLength", name), self.number(least))
            then = body(g, [], lambda: [(edit(name, counter), LIST)])
            otherwise = body(g, [], lambda: [(name, LIST)])
            return g.node("If", long, then_branch=then, else_branch=otherwise)

        def follow(lengths, run, counter):
            if len(lengths) > least:
                effect(lengths, run, counter)

        return emit, follow

    def repeated(self, depth):
        g, trips, (edit, effect) = self.g, trip_counts(self.g), self.edits(depth + 1)

        def emit(name, counter):
            def trip(index, going, carried):
                return [(going, FLAG), (edit(carried, g.node("Add", counter, index)), LIST)]

            graph = body(g, [helper.make_tensor_type_proto(INT64, []), FLAG, LIST], trip)
            return g.node("Loop", scalars(g, trips), g.constant(np.True_), name, body=graph)

        def follow(lengths, run, counter):
            for index in range(trips[run]):
                effect(lengths, run, counter + index)

        return emit, follow

    def edits(self, depth=0):
        kinds = [self.insert] * 3 + [self.erase, self.repeat_one, self.assign]
        if depth < 2:
            kinds += [lambda: self.guarded(depth), lambda: self.repeated(depth)] * (3 - depth)
        chosen = [self.g.pick(*kinds)() for _ in range(self.g.pick(1, 2, 3))]

        def emit(name, counter):
            for edit, _ in chosen:
                name = edit(name, counter)
            return name

        def follow(lengths, run, counter):
            for _, effect in chosen:
                effect(lengths, run, counter)

        return emit, follow


def edited_list(g, x):
    require(x.rank > 0 and x.filled)
    lists = Lists(g, x)
    name, runs = lists.start()
    emit, follow = lists.edits()
    counters = [g.pick(0, 1, 2) for _ in range(RUNS)]
    for run, lengths in enumerate(runs):
        follow(lengths, run, counters[run])
        require(sum(lengths) > 0)
    name = emit(name, scalars(g, counters))
    if g.chance(0.2):
        each = body(g, [TENSOR], lambda item: [(rounding(g, "Tanh", item), TENSOR)])
        name = g.node("SequenceMap", name, body=each)
    if g.chance(0.2):
        places = [g.rng.randrange(-len(lengths), len(lengths)) for lengths in runs]
        sizes = [lengths[place] for lengths, place in zip(runs, places, strict=True)]
        return g.keep(g.node("SequenceAt", name, scalars(g, places)), x.resized(lists.axis, sizes))
    if all(len(set(lengths)) == 1 for lengths in runs):
        dims = list(x.resized(lists.axis, [lengths[0] for lengths in runs]))
        axis = g.rng.randint(0, x.rank)
        dims.insert(axis, tuple(map(len, runs)))
        return g.keep(g.node("ConcatFromSequence", name, axis=axis, new_axis=1), dims)
    joined = g.node("ConcatFromSequence", name, axis=lists.axis)
    return g.keep(joined, x.resized(lists.axis, map(sum, runs)))


def unbind(g, x):
    require(x.rank > 0 and x.filled)
    axis = g.axis(x)
    rows = g.node("SplitToSequence", x, axis=axis, keepdims=0)
    position = scalars(g, [g.rng.randrange(-size, size) for size in x.dims[axis]])
    return g.keep(g.node("SequenceAt", rows, position), x.dims[:axis] + x.dims[axis + 1 :], x.exact)


def optional(g, x):
    """A branch may fill it, and each trip of a loop does."""

    def content_or_x(name):
        then = body(
            g, [], lambda: [(rounding(g, "Sin", g.node("OptionalGetElement", name)), TENSOR)]
        )
        otherwise = body(g, [], lambda: [(g.node("Neg", x), TENSOR)])
        present = g.node("OptionalHasElement", name)
        return g.node("If", present, then_branch=then, else_branch=otherwise)

    def trip(_index, going, carried):
        return [(going, FLAG), (g.node("Optional", content_or_x(carried)), OPTIONAL)]

    def empty():
        return g.node("Optional", type=TENSOR)

    if g.chance(0.5):
        name = empty()
    else:
        flags = scalars(g, [g.chance(0.5) for _ in range(RUNS)], np.bool_)
        full = body(g, [], lambda: [(g.node("Optional", rounding(g, "Cos", x)), OPTIONAL)])
        void = body(g, [], lambda: [(empty(), OPTIONAL)])
        name = g.node("If", flags, then_branch=full, else_branch=void)
    if g.chance(0.5):
        graph = body(g, [helper.make_tensor_type_proto(INT64, []), FLAG, OPTIONAL], trip)
        count = scalars(g, trip_counts(g, least=1))
        name = g.node("Loop", count, g.constant(np.True_), name, body=graph)
    return g.keep(content_or_x(name), x.dims)


def stopping_loop(g, x):
    """The body ends it, whether or not it has a condition. Its counter may be a vector."""
    require(x.rank > 0 and x.filled)
    most, last, shape = trip_counts(g, least=1), trip_counts(g), g.pick([], [1])
    limit = scalars(g, last)

    def trip(index, _going):
        row = rounding(g, "Add", x, g.node("Cast", index, to=FLOAT))
        return [
            (g.node("Less", index, limit), helper.make_tensor_type_proto(BOOL, None)),
            (row, TENSOR),
        ]

    flag = helper.make_tensor_type_proto(BOOL, shape)
    graph = body(g, [helper.make_tensor_type_proto(INT64, shape), flag], trip)
    name = g.node(
        "Loop", scalars(g, most), g.pick("", g.constant(np.full(shape, True))), body=graph
    )
    trips = tuple(min(count, end + 1) for count, end in zip(most, last, strict=True))
    return g.keep(name, [trips, *x.dims])


def empty_cache(g, x):
    require(x.rank > 1 and x.filled)
    axis = g.rng.randrange(1, x.rank)
    lengths = (0, g.pick(0, 2), g.pick(1, 3))
    batches = [size if n else size + 1 for size, n in zip(x.dims[0], lengths, strict=True)]
    past = g.input(Value("", x.resized(axis, lengths)).resized(0, batches))
    dims = x.resized(axis, map(sum, zip(lengths, x.dims[axis], strict=True)))
    require(len(set(batches)) > 1)
    return g.op("Concat", past, x, axis=axis, dims=dims, exact=True)


SEQUENCES = [*[edited_list] * 4, unbind, optional, stopping_loop, empty_cache]
