"""Calls everything with wrong objects. It runs in a child process, in a scratch folder.

Each check yields its complaints. The file `last` names the call in progress, in case of a crash.
"""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import inspect
import operator
import os
import pickle
import re
import warnings
from pathlib import Path

import good_calls
import surface
import wrong_objects

import npu
from npu import _native, nir

KINDS = r"(invalid (argument|input|model)|unsupported|io|device|timeout|limit): \S"
LAST = os.open("last", os.O_WRONLY | os.O_CREAT)
LOOP = asyncio.new_event_loop()


def outcome(label, function, *arguments, **keywords):
    """The exception, or None. What a call returns must also be fit to await, and to print."""
    os.pwrite(LAST, label.encode().ljust(300), 0)
    try:
        result = function(*arguments, **keywords)
        if inspect.iscoroutine(result):
            result = LOOP.run_until_complete(result)
        if isinstance(result, concurrent.futures.Future):
            result = result.result()
        repr(result)
    except Exception as error:
        return error
    return None


def places(value, depth=2):
    """Each place in an argument, as a path and a function that puts an object there."""
    yield "", lambda wrong: wrong
    if depth == 0:
        return
    if isinstance(value, dict):
        for key in list(value)[:2]:
            rest = {name: item for name, item in value.items() if name != key}
            yield (
                f".key({key!r})",
                lambda wrong, key=key, rest=rest: with_key(rest, wrong, value[key]),
            )
            for path, put in places(value[key], depth - 1):
                yield f"[{key!r}]{path}", lambda wrong, key=key, put=put: value | {key: put(wrong)}
    elif isinstance(value, list | tuple):
        make = getattr(value, "_make", type(value))
        for i in range(len(value) if isinstance(value, tuple) else min(len(value), 1)):
            for path, put in places(value[i], depth - 1):
                yield (
                    f"[{i}]{path}",
                    lambda x, i=i, put=put: make([*value[:i], put(x), *value[i + 1 :]]),
                )


def with_key(rest, key, value):
    try:
        return rest | {key: value}
    except (TypeError, ValueError):  # It cannot be a key.
        return key


def is_fitting(error):
    message = str(error)
    is_ours = isinstance(error, npu.Error) and re.match(KINDS, message)
    return bool(is_ours) and message.isprintable() and len(message) < 2000


def is_record(cls):
    """A constructor that only stores: its fields are checked by the calls that read them."""
    if not inspect.isclass(cls) or issubclass(cls, npu.Descriptor | npu.Typespec):
        return False
    return dataclasses.is_dataclass(cls) or issubclass(cls, tuple | Exception)


def public_callables():
    """Each as its name, its class if it is a method, and itself."""
    seen = set()
    for name, value in surface.exports().items():
        if value in seen:
            continue
        seen.add(value)
        yield name, None, value
        if inspect.isclass(value):
            for member, found in surface.members(value).items():
                if surface.is_method(found) and not member.startswith("_"):
                    yield f"{name}.{member}", value, getattr(value, member)


def good_call(name, cls, function):
    """The callable, bound if it is a method, and keywords with every parameter among them."""
    last_name = name.rpartition(".")[2]
    instance = cls and good_calls.instance_for(name, cls)
    function = getattr(instance, last_name) if cls else function
    defaults = {
        each.name: each.default
        for each in surface.parameters(function)
        if each.default is not each.empty
    }
    if inspect.isclass(function) and issubclass(function, nir.Node):
        defaults |= dict.fromkeys(function.FIELDS, 1.0)
    return instance, function, defaults | good_calls.public_arguments(last_name, instance)


def check_public_arguments(part, parts):
    for name, cls, unbound in list(public_callables())[int(part) :: int(parts)]:
        if is_record(unbound) or unbound is npu.Graph:
            continue
        _, function, keywords = good_call(name, cls, unbound)
        if error := outcome(name, function, **keywords):
            yield f"{name} needs a call that works in good_calls.py: {error!r}"
            continue
        is_node = inspect.isclass(function) and issubclass(function, nir.Node)
        if is_node:  # A node holds whatever it is given, until it is saved, loaded or compared.
            function = lambda make=function, **fields: make(**fields) == make()  # noqa: E731
        table = wrong_objects.public_objects() if keywords else {}
        for keyword, value in keywords.items():
            for path, put in places(value):
                for kind, wrong in table.items():
                    label = f"{name}({keyword}{path}: {kind})"
                    error = outcome(label, function, **keywords | {keyword: put(wrong)})
                    if error is not None and not is_fitting(error):
                        yield f"{label} raised {type(error).__name__}: {str(error)[:200]!r}"
                    elif kind == "a stranger" and not names_cause(error, keyword):
                        yield f"{label} gave {error!r}"


def names_cause(error, keyword):
    """Of an array within a list, NumPy tells only that the list is ragged."""
    return any(word in str(error or "") for word in ("Stranger", f" {keyword} ", "inhomogeneous"))


def check_nir_attributes():
    uses = [repr, lambda graph: graph == good_calls.network(), npu.load, lambda g: list(g.walk())]
    for kind, wrong in wrong_objects.public_objects().items():
        for path in ("type", "fields", "metadata", "nodes", "edges", "version", "x.shape"):
            graph = good_calls.network()
            owner = graph.nodes["x"] if "." in path else graph
            label = f"a NIR graph with {path} = {kind}"
            errors = [outcome(label, setattr, owner, path.removeprefix("x."), wrong)]
            errors += [] if errors[0] else [outcome(label, use, graph) for use in uses]
            yield from (f"{label}: {e!r:.200}" for e in errors if e and not is_fitting(e))


def check_closed_handles():
    for name, cls, unbound in public_callables():
        if hasattr(cls, "close"):
            instance, function, keywords = good_call(name, cls, unbound)
            instance.close()
            error = outcome(f"{name} once closed", function, **keywords)
            is_allowed = name.endswith((".close", ".cancel", ".ops"))
            is_refused = isinstance(error, npu.InvalidArgumentError) and "is closed" in str(error)
            if not (error is None if is_allowed else is_refused):
                yield f"{name} once closed gave {error!r}"


def check_unmade_objects():
    """They lack their attributes, as in any Python class, and so never reach the extension."""
    for name, cls, unbound in public_callables():
        if cls is not None and not issubclass(cls, tuple):
            keywords = good_call(name, cls, unbound)[2]
            call = operator.methodcaller(name.rpartition(".")[2], **keywords)
            for use in (call, repr, pickle.dumps, npu.Job):
                error = outcome(f"{name} without __init__", use, cls.__new__(cls))
                if not isinstance(error, AttributeError | TypeError | npu.Error | None):
                    yield f"{name} without __init__ raised {error!r}"


def native_classes():
    return [value for value in vars(_native).values() if inspect.isclass(value)]


def check_native_classes():
    """No object may exist that its factory did not make."""
    context = _native.create_context([])
    for cls in native_classes():
        for how, attempt in {
            "calling it": cls,
            "__new__": lambda cls=cls: cls.__new__(cls),
            "its base's __new__": lambda cls=cls: cls.__base__.__new__(cls),
            "object.__new__": lambda cls=cls: object.__new__(cls),
            "a subclass": lambda cls=cls: type("Heir", (cls,), {}),
            "__class__": lambda cls=cls: setattr(context, "__class__", cls),
            "__init__": lambda cls=cls: cls.__init__(context),
        }.items():
            label = f"{cls.__name__} by {how}"
            if not isinstance(error := outcome(label, attempt), TypeError):
                yield f"{label} gave {error!r}"


def native_callables():
    yield from ((name, each) for name, each in vars(_native).items() if inspect.isbuiltin(each))
    for cls in native_classes():
        for name, member in vars(cls).items():
            if not name.startswith("_"):
                yield f"{cls.__name__}.{name}", getattr(member, "fget", None) or getattr(cls, name)


def check_native_arguments():
    """The package checks first, so here a bare built-in will do. It must only not crash."""
    fitting = npu.Error | TypeError | ValueError | AttributeError | OverflowError | MemoryError
    for name, function in native_callables():
        if error := outcome(name, function, *good_calls.native_arguments(name)):
            yield f"{name} needs a call that works in good_calls.py: {error!r}"
            continue
        arguments, table = good_calls.native_arguments(name), wrong_objects.native_objects()
        calls = {"too few": arguments[:-1], "too many": (*arguments, None)}
        for path, put in list(places(arguments, depth=4))[1:]:
            calls |= {f"{path}: {kind}": put(wrong) for kind, wrong in table.items()}
        for label, wrong_arguments in calls.items():
            error = outcome(f"{name}({label})", function, *wrong_arguments)
            if not isinstance(error, fitting | None) or isinstance(error, npu.InternalError):
                yield f"{name}({label}) raised {error!r:.200}"


def main(check, *arguments):
    # 0 and True may be taken for a file descriptor.
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    warnings.simplefilter("ignore")
    with contextlib.closing(LOOP), Path("complaints").open("w") as file:
        for complaint in globals()[f"check_{check}"](*arguments):
            print(complaint, file=file, flush=True)
