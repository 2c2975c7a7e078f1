"""Scopes in which ops get gradients of the user's own."""

import collections
import difflib
import threading
import warnings
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any

import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin._tf.graphs import Op
from tf_plugin._tf.graphs.hidden import HIDDEN, MATCHED, REACHED
from tf_plugin.gradients import _links, _rule_calls
from tf_plugin.gradients._interception import _activations, _hooks, _rule_keys
from tf_plugin.gradients._rule_calls import Rule

Where = Callable[[Any], Any]
OpenScope = Callable[[], "Scope"]

# The op types that stand for several of TensorFlow's ops.
custom_op_types: set[str] = set(_activations.OP_TYPES)
_HOLD_FUNCTIONS = graphs.CALLS | graphs.CONTROL_FLOW


class Scope:
    """The context manager that `override` returns."""

    def __init__(self, rules: Mapping[Any, Rule], where: Where | None) -> None:
        self._rules, self._where = checked_rules(rules, where), where
        self._op_types = dict(zip(rules, self._rules, strict=True))
        functions = {"": where, **self._rules}
        self._key = frozenset((name, _rule_keys.key_of(each)) for name, each in functions.items())
        self._counts: collections.Counter[tuple[str, str]] = collections.Counter()
        self._seen: set[str] = set()
        # It is keyed by thread, since several threads may enter one scope.
        self._entered: dict[int, list[_hooks.Interception]] = collections.defaultdict(list)

    @property
    def matched(self) -> dict[Any, int]:
        """For each key of the rules, the number of ops that got its rule."""
        return {key: self._counts[MATCHED, op_type] for key, op_type in self._op_types.items()}

    def __enter__(self) -> "Scope":
        period = self._open()
        period.__enter__()
        self._entered[threading.get_ident()].append(period)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._entered[threading.get_ident()].pop().__exit__()
        for message in self._complaints() if kind is None else ():
            warnings.warn(message, stacklevel=2)

    def _open(self) -> _hooks.Interception:
        """Returns a context that applies the rules, but does not warn of unused ones."""
        outer = graphs.current_interceptor()
        stack = _OpenScopes(*(outer.scopes if isinstance(outer, _OpenScopes) else ()), self)
        return _hooks.Interception(stack)

    def _complaints(self) -> list[str]:
        return [
            f"The rule {_rule_calls.describe(rule)} for {op_type} {problem}"
            for op_type, rule in self._rules.items()
            if (problem := self._problem(op_type))
        ]

    def _problem(self, op_type: str) -> str | None:
        if hidden := self._counts[HIDDEN, op_type]:
            return (
                f"has no effect on {hidden} such op{'s' * (hidden > 1)} inside a custom gradient, "
                f"such as that of SiLU; it matched {self._counts[MATCHED, op_type]} outside. To "
                "override a whole activation, use it as the key, as in "
                "`{keras.activations.silu: rule}`. To leave those ops out, use `where`."
            )
        if self._counts[REACHED, op_type]:
            return None
        if self._counts[MATCHED, op_type]:
            return (
                "has no effect: its result is not a float, and did not reach a `tf.cast` or "
                "`tf.where` within the scope and the same function."
            )
        if op_type in self._seen:
            return (
                "matched no op. Such ops ran, but `where` refused them, an inner scope took them, "
                "or they had no dense floating-point input."
            )
        if op_type in _activations.OP_TYPES:
            return (
                "matched no op. An activation is seen only where Keras runs it, so not as a "
                "`tf.nn` function, nor in a loaded SavedModel or a function traced beforehand."
            )
        similar = _closest(op_type, self._seen)
        return "matched no op." + (f" The scope ran {' and '.join(similar)}." if similar else "")


def override(rules: Mapping[Any, Rule], where: Where | None = None) -> Scope:
    """Replaces the gradients of the ops that this thread runs inside a `with` block.

    The gradient may be taken later, outside the block. Scopes nest, and the innermost one that
    picks an op wins. When the block ends, it warns of a rule that matched no op, or whose op lay
    hidden inside a custom gradient.

    Args:
        rules: A dict from op types to rules. An op type is a name in `tf.raw_ops`, such as
            `"Relu"`, a custom op or its name, or a Keras activation, such as
            `keras.activations.silu`, which the rule then sees as one op. A rule is a function
            `rule(op, *upstream)` that gets the gradient of each output, and returns a gradient or
            `None` for each of `op.inputs`.
        where: A function `where(op)` that returns whether to override this op. By default, all ops
            of the given types are overridden.

    Returns:
        A context manager. Its `matched` is a dict that counts the ops that got each rule.

    Raises:
        ValueError: If an op type does not exist. The message suggests similar names.
        TypeError: If `rules` is not a dict from op types to functions.

    Examples:
        >>> rules = {"Relu": lambda op, upstream: 10 * upstream}
        >>> x = tf.Variable([-1.0, 2.0])
        >>> with tf.GradientTape() as tape, tf_plugin.gradients.override(rules) as scope:
        ...     y = tf.nn.relu(x)
        >>> tape.gradient(y, x).numpy().tolist(), scope.matched
        ([10.0, 10.0], {'Relu': 1})
    """
    return Scope(rules, where)


class _OpenScopes:
    """The scopes that are open on a thread, outermost first. It is a `graphs` interceptor."""

    def __init__(self, *scopes: Scope) -> None:
        self.scopes = scopes
        self.key: Any = tuple(scope._key for scope in scopes)
        self._ruled = ruled = {op_type for scope in scopes for op_type in scope._rules}
        self._compares = not ruled.isdisjoint(_links.USERS_OF_COMPARISONS)
        self._wanted = ruled.union(_links.BRIDGES, _links.COMPARISONS if self._compares else ())

    def has_rule(self, op_type: str) -> bool:
        return op_type in self._ruled

    def wants(self, op_type: str) -> bool:
        for scope in self.scopes:
            scope._seen.add(op_type)
        return op_type in self._wanted

    def on_op(self, op: Op) -> list[tf.Tensor] | None:
        sources = _links.waiting_on(op)
        if not (sources or any(map(graphs.is_differentiable, op.inputs))):
            return None
        bare = graphs.with_tensors(op, op.inputs, ())
        asked_for = {index: link for index, link in sources.items() if link.asked_for}
        if scope := self._scope_for(op):
            scope._counts[MATCHED, op.type] += 1
            reached = {(REACHED, op.type): 1}
            rule = scope._rules[op.type]
            link = _links.Link(bare, rule, sources, True, lambda: scope._counts.update(reached))
        elif asked_for and op.type in _links.BRIDGES:
            link = _links.Link(bare, _links.BRIDGES[op.type], asked_for, True)
        elif self._compares and op.type in _links.COMPARISONS:
            link = _links.Link(bare, _links.COMPARISONS[op.type], {}, False)
        elif sources and op.type in _links.BRIDGES and not graphs.is_differentiable(op.outputs[0]):
            link = _links.Link(bare, _links.BRIDGES[op.type], sources, False)
        else:
            return None
        return _links.connect(link, op.outputs, custom=op.type in custom_op_types)

    def _scope_for(self, op: Op) -> Scope | None:
        for scope in reversed(self.scopes):
            if op.type not in scope._rules:
                continue
            with graphs.not_intercepting():
                if scope._where is not None and not scope._where(op):
                    continue
            if op.type in _HOLD_FUNCTIONS:
                raise ValueError(
                    f"{op.type} op {op.name!r} only runs other ops, and eager code has no such op, "
                    "so a rule cannot apply. Override the ops inside, or make it a `custom_op`."
                )
            return scope
        return None

    def tally(self) -> collections.Counter[Any]:
        return collections.Counter(
            {(i, key): n for i, scope in enumerate(self.scopes) for key, n in scope._counts.items()}
        )

    def credit(self, counts: dict[Any, int]) -> None:
        for (index, key), count in counts.items():
            self.scopes[index]._counts[key] += count


def checked_rules(rules: Mapping[Any, Rule], where: Where | None) -> dict[str, Rule]:
    if not isinstance(rules, Mapping):
        raise TypeError(f"`rules` must map op types to rules, as {{'Relu': rule}}; got {rules!r}")
    if not (where is None or callable(where)):
        raise TypeError(f"`where` must be a function of the op, or None; got {where!r}")
    checked = {}
    for key, rule in rules.items():
        if (op_type := _op_type_of(key)) in checked:
            raise ValueError(f"`rules` has two rules for {op_type}")
        if op_type not in custom_op_types and not graphs.is_op_type(op_type):
            similar = _closest(op_type, {*graphs.op_types(), *custom_op_types})
            hint = f" Did you mean {' or '.join(similar)}?" if similar else ""
            raise ValueError(f"There is no op type {op_type!r}.{hint}")
        if not callable(rule):
            raise TypeError(f"The rule for {op_type} must be a function; got {rule!r}")
        checked[op_type] = rule
    return checked


def _op_type_of(key: Any) -> str:
    if isinstance(key, str):
        return key
    if activation := _activations.op_type_of(key):
        return activation
    if callable(key) and getattr(key, "name", None) in custom_op_types:
        return key.name
    raise TypeError(
        "`rules` must name op types, such as 'Relu', custom ops, or functions of "
        f"`keras.activations` other than `linear`; got {key!r}"
    )


def _closest(name: str, choices: set[str]) -> list[str]:
    def plain(text: str) -> str:
        return text.rsplit(".", 1)[-1].replace("_", "").lower()

    by_plain = {plain(choice): choice for choice in sorted(choices, reverse=True)}
    wanted = plain(name)
    if wanted in by_plain:
        found = [wanted]
    else:
        found = difflib.get_close_matches(wanted, by_plain, n=3, cutoff=0.7)
        found = (
            found
            or [choice for choice in by_plain if len(choice) > 2 and wanted.startswith(choice)][:3]
        )
    return [repr(by_plain[choice]) for choice in found]
