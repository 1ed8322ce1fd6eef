"""The package's public surface, by introspection. As a script it prints surface.txt afresh."""

import argparse
import inspect
import re
from collections.abc import Sequence

from helpers import DATA

import npu
from npu.cli import make_parsers
from npu.cli.failures import Exit

MODULES = [npu, npu.nir, npu.vision]
_PROTOCOLS = {"__enter__", "__exit__", "__getitem__", "__len__"}


def exports():
    """The classes and functions."""
    return {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in MODULES
        for name in module.__all__
        if callable(getattr(module, name))
    }


def members(cls):
    """What a class and its bases of our own define for callers."""
    return {
        name: inspect.getattr_static(cls, name)
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("npu")
        for name in vars(base)
        if not name.startswith("_") or name in _PROTOCOLS
    }


def is_method(member):
    return inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)


def parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # An exception's constructor is the built-in one.
        return []
    return [each for each in found if each.name != "self" and not each.name.startswith("_")]


def _call_facts(name, function):
    """What a call must give is one fact, so a new required argument breaks it."""
    found = parameters(function)
    gathering = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    required = [
        each.name if each.kind != each.KEYWORD_ONLY else f"{each.name}="
        for each in found
        if each.default is each.empty and each.kind not in gathering
    ]
    yield f"{name}({', '.join(required)})"
    for position, each in enumerate(found):
        if each.kind in gathering:
            yield f"{name} takes {gathering[each.kind]}"
        elif each.default is not each.empty:
            place = "" if each.kind == each.KEYWORD_ONLY else f" at position {position}"
            yield f"{name} takes {each.name}={each.default!r}{place}"
        for choices in re.findall(r"Literal\[(.*?)\]", str(each.annotation)):
            yield from (f"{name} takes {each.name} {choice}" for choice in choices.split(", "))


def _class_facts(name, cls, instance):
    names = {value: key for key, value in reversed(exports().items())}
    for base in cls.__mro__[1:]:
        if base in names:
            yield f"{name} is a {names[base]}"
        elif base in (tuple, Sequence) or base.__name__.endswith("Error"):
            yield f"{name} is a {base.__name__}"
    if issubclass(cls, npu.nir.Node) and cls.FIELDS:
        yield f"{name}({', '.join(cls.FIELDS)})"
        yield from (f"{name}.{alias} is {field}" for alias, field in cls.ALIASES)
        return
    if issubclass(cls, tuple):
        yield f"{name} unpacks as ({', '.join(cls._fields)})"
    if cls is not npu.Graph and not issubclass(cls, Exception):
        yield from _call_facts(name, cls)
    found = members(cls)
    for member in sorted({*found, *getattr(cls, "__dataclass_fields__", ()), *vars(instance)}):
        if member in _PROTOCOLS:
            yield f"{name}.{member}"
        elif is_method(found.get(member)):
            yield from _call_facts(f"{name}.{member}", getattr(cls, member))
        elif not member.startswith("_") and not member.isupper():
            yield f"{name}.{member}"


def _command_facts(name, parser):
    words = [action for action in parser._actions if not action.option_strings]
    yield " ".join([name, *(f"{each.metavar}{'...' * (each.nargs == '*')}" for each in words)])
    for action in parser._actions:
        for flag in action.option_strings:
            fact = f"{name} {flag}{' VALUE' * (action.nargs != 0)}"
            fact += " repeats" * isinstance(action, argparse._AppendAction)
            fact += " is required" * action.required
            has_default = action.nargs != 0 and action.default is not None
            yield fact + f" (default {action.default})" * has_default
            yield from (f"{name} {flag} {choice}" for choice in action.choices or ())


def facts():
    """Each line is one promise. An addition to the surface only ever adds lines."""
    graph = npu.load(DATA / "add.tflite")
    made = [graph, graph.job(), npu.Context(), npu.nir.Node(), npu.nir.Graph()]
    instances = {type(instance): instance for instance in made}
    yield from (f"npu.{name}" for name in ("__version__", "nir", "vision") if hasattr(npu, name))
    yield from (f"npu.vision.{name}" for name in npu.vision.__all__ if name.isupper())
    for name, value in exports().items():
        if inspect.isclass(value):
            yield from _class_facts(name, value, instances.get(value, argparse.Namespace()))
        else:
            yield from _call_facts(name, value)
    parser, commands = make_parsers()
    for name, each in {"": parser, **commands}.items():
        yield from _command_facts(f"$ npu {name}".rstrip(), each)
    yield from (f"$ npu exits with {code.value} for {code.name}" for code in Exit)


if __name__ == "__main__":
    print(*facts(), sep="\n")
