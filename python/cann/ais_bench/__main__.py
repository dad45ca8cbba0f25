"""python -m ais_bench: runs an OM on files or on made-up inputs, and times it."""

import sys

from ais_bench import _benchmark, _flags


def main() -> None:
    flags = _flags.parse(sys.argv[1:])
    try:
        _benchmark.run(flags)
    except (RuntimeError, OSError, MemoryError, OverflowError) as error:
        sys.exit(f"[ERROR] {error}")


if __name__ == "__main__":
    main()
