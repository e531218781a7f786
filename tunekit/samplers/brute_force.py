"""Exhaustive search of a space that is discovered from the objective."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from tunekit.core.params import Param, Space
from tunekit.exceptions import SearchExhausted
from tunekit.history import History, TrialView
from tunekit.samplers.base import Proposal, SeededSampler
from tunekit.utils.values import get_identity_key

Values = Mapping[str, Any]


@dataclass(frozen=True)
class BruteForceSampler(SeededSampler):
    """Runs every point of a finite space exactly once, branches included.

    Args:
        seed: The random seed. Overrides the study's seed.
    """

    seed: int | None = None
    is_exhaustive: ClassVar[bool] = True

    def assign(self, queued: Values, history: History) -> Values:
        return self.assign_with({}, queued, history)

    def assign_with(self, fixed: Values, queued: Values, history: History) -> Values:
        root, pending = _update_tree(history, None)
        is_space_unknown = root.param is None and not root.is_exhausted
        if queued or (is_space_unknown and not any(r.lease for r in history.running)):
            return {}  # Trials from `ask` must be able to start before the space is discovered.
        rng = np.random.default_rng([history.seed, len(history.records)])
        if (path := root.find_untried_path(pending, rng, fixed)) is None:
            raise SearchExhausted("Every point discovered so far has been tried.")
        return path

    def sample(self, param: Param, trial: TrialView, history: History, rng: Generator) -> Proposal:
        if param.distribution.size == math.inf:
            raise ValueError(f"BruteForceSampler requires a step for {param.name!r}; got {param}.")
        root, pending = _update_tree(history, trial.number)
        values = {p.name: p.distribution.decode(code) for p, code in trial.codes.items()}
        node = root.follow_path([*trial.codes], values)[-1]
        node.set_param(param)
        pending = [o for o in pending if all(_has_same_value(o, values, name) for name in values)]
        path = node.find_untried_path(pending, rng, {})
        return {param: param.distribution.to_unit(path[param.name]) if path else rng.random()}


def _has_same_value(first: Values, second: Values, name: str) -> bool:
    return name in first and get_identity_key(first[name]) == get_identity_key(second[name])


class _Node:
    """A prefix of the objective's suggestions. `param` is the next parameter it requests."""

    __slots__ = ("children", "is_exhausted", "n_exhausted", "param")

    def __init__(self) -> None:
        self.param: Param | None = None
        self.children: dict[str, _Node] = {}
        self.is_exhausted = False
        self.n_exhausted = 0

    def set_param(self, param: Param) -> None:
        if param is not self.param:
            self.param = param
            # After a range edit, only the children that are still in range count.
            kept = map(self.children.get, self._iterate_keys()) if self.children else ()
            self.n_exhausted = sum(child.is_exhausted for child in kept if child)
            self.is_exhausted = self.n_exhausted >= param.distribution.size

    def _iterate_keys(self) -> Iterator[str]:
        assert self.param
        distribution = self.param.distribution
        size = 0 if distribution.size == math.inf else int(distribution.size)
        return (get_identity_key(distribution.nth(position)) for position in range(size))

    def follow_path(self, space: Sequence[Param], values: Values) -> list[_Node]:
        """Return the nodes on a trial's path, creating any that are missing."""
        nodes = [self]
        for param in space:
            nodes[-1].set_param(param)
            key = get_identity_key(values[param.name])
            nodes.append(nodes[-1].children.get(key) or nodes[-1].children.setdefault(key, _Node()))
        return nodes

    def mark_tried(self, space: Space, values: Values, is_complete: bool = False) -> None:
        nodes = self.follow_path(space, values)
        # A trial that failed before requesting all its assigned values still consumes them.
        while (param := nodes[-1].param) and param.name in values:
            nodes.append(nodes[-1].follow_path([param], values)[-1])
        *ancestors, leaf = nodes
        if leaf.is_exhausted or leaf.param or not (ancestors or is_complete):
            return
        leaf.is_exhausted = True
        for node in reversed(ancestors):
            assert node.param
            node.n_exhausted += node.param.distribution.contains(values[node.param.name])
            if node.is_exhausted or node.n_exhausted < node.param.distribution.size:
                return
            node.is_exhausted = True

    def find_untried_path(
        self, pending: list[Values], rng: Generator, fixed: Values
    ) -> dict[str, Any] | None:
        """Return the values of a path that no finished trial, nor any of `others`, has taken."""
        if self.is_exhausted or self.param is None:
            return None if self.is_exhausted or pending else {}
        name, distribution = self.param.name, self.param.distribution
        if distribution.size == math.inf:
            return {}
        size = int(distribution.size)
        first = int(rng.random() * size)
        for offset in range(1 if name in fixed else size):
            choice = {name: fixed.get(name, distribution.nth((first + offset) % size))}
            child = self.children.get(get_identity_key(choice[name])) or _Node()
            matching = [other for other in pending if _has_same_value(other, choice, name)]
            if (rest := child.find_untried_path(matching, rng, fixed)) is not None:
                return choice | rest
        return None


class _Tree:
    def __init__(self, _: History) -> None:
        self.root = _Node()
        self.n_read = self.n_rejections_read = 0


def _update_tree(history: History, own_number: int | None) -> tuple[_Node, list[Values]]:
    """Update the cached tree. Return its root and the values of the other unfinished trials."""
    tree = history.cached(BruteForceSampler, _Tree, by_columns=False)
    for record in history.finished[tree.n_read :]:
        if not record.repeat_of:
            tree.root.mark_tried(record.space, record.presets | record.params, bool(record.values))
    for rejection in (*history.rejections[tree.n_rejections_read :], *history.unsettled_rejections):
        tree.root.mark_tried(rejection.space, rejection.params)
    tree.n_read, tree.n_rejections_read = len(history.finished), len(history.rejections)
    pending: list[Values] = []
    for record in (*history.running, *history.abandoned):
        if record.number != own_number:
            tree.root.follow_path(record.space, record.params)
            pending.append(record.presets | record.params)
    return tree.root, pending
