"""Finds cycles among dependencies, such as includes and imports.

`edges` maps each (source, target) pair to one piece of evidence, such as the line that includes.
"""

from collections import defaultdict
from itertools import pairwise


def shortest_paths(successors, start):
    """The path to each node that `start` reaches; to `start` itself only around a cycle."""
    paths = {}
    queue = [[start]]
    for path in queue:
        for node in successors[path[-1]]:
            if node not in paths:
                paths[node] = [*path, node]
                queue.append(paths[node])
    return paths


def find_cycles(edges):
    """The shortest cycle of each strongly connected component, as [a, b, ..., a]."""
    successors = defaultdict(list)
    for source, target in sorted(edges):
        successors[source].append(target)
    paths = {node: shortest_paths(successors, node) for node in list(successors)}
    cycles = []
    for cycle in sorted((to[node] for node, to in paths.items() if node in to), key=len):
        start = cycle[0]
        if not any(found[0] in paths[start] and start in paths[found[0]] for found in cycles):
            cycles.append(cycle)
    return cycles


def describe(cycles, edges):
    lines = []
    for cycle in cycles:
        lines.append(" -> ".join(cycle))
        lines += [f"    {edges[edge]}" for edge in pairwise(cycle)]
    return "\n".join(lines)
