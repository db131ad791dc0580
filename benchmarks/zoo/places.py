"""Whether a finding names the place of a planted fault. Each test gives an objection, or None."""

import networkx as nx

from zoo import oracle
from zoo.faults import LEAST_EFFECT

SAME_VALUE = 1e-4


def against_model(finding, fault):
    """Its node, or its first cause, must be the planted node or weight."""
    if any(name in fault.blamed for name in (finding.node, *finding.causes[:1])):
        return None
    return "it names another node"


def holders(saved, values):
    """For each saved float array, the healthy model's values that equal it."""
    return {
        key: [name for name, value in values.items() if oracle.error(value, array) <= SAME_VALUE]
        for key, array in saved.items()
        if array.dtype.kind == "f"
    }


def against_saved(finding, fault, inputs, values, held):
    """Saved values show a fault only at the next of them, so that one is right too."""
    if not against_model(finding, fault):
        return None
    nodes = fault.model.graph.node
    producers = {name: node.name for node in nodes for name in node.output if name}
    graph = nx.DiGraph((producers[x], n.name) for n in nodes for x in n.input if x in producers)
    graph.add_nodes_from(node.name for node in nodes)
    if finding.node not in nx.descendants(graph, fault.blamed[0]):
        return "it names no node that the fault reaches"
    upstream, now = nx.ancestors(graph, finding.node), oracle.values(fault.model, inputs)

    def is_passed_over(name):
        return producers[name] in upstream and oracle.error(now[name], values[name]) >= LEAST_EFFECT

    for key, names in held.items():
        if names and all(map(is_passed_over, names)):
            return f"the saved '{key}' differs earlier, as '{names[-1]}'"
    return None
