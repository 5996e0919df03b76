"""Holds _native.pyi to the signatures that nanobind reports, which mypy's stubtest cannot read."""

import ast
import re
import unittest
from pathlib import Path

from troupe import _native

# Where the module says `object` or `list`, the stub says more.
VAGUE = re.compile(r"object|list|tuple|dict|weakref\.ReferenceType|object \| None")


def types_of(function):
    arguments = function.args.posonlyargs + function.args.args
    nodes = [argument.annotation for argument in arguments] + [function.returns]
    return [ast.unparse(node).replace("troupe._native.", "") if node else "" for node in nodes]


def is_allowed(stated, signature):
    actual = types_of(ast.parse(f"def f{signature[signature.index('(') :]}: ...").body[0])
    pairs = zip(actual, stated, strict=False)
    return len(actual) == len(stated) and all(a == s or VAGUE.fullmatch(a) for a, s in pairs)


class StubTest(unittest.TestCase):
    def check(self, owner, scope):
        members = [each for each in scope.body if isinstance(each, ast.ClassDef | ast.FunctionDef)]
        stated = {member.name for member in members if not member.name.startswith("_")}
        actual = {name for name in vars(owner) if not name.startswith("_")}
        self.assertEqual(stated, actual - {"version"})
        for member in members:
            value = getattr(owner, member.name)
            if isinstance(member, ast.ClassDef):
                self.check(value, member)
                continue
            overloads = [text for text, *_ in getattr(value, "fget", value).__nb_signature__]
            self.assertTrue(
                any(is_allowed(types_of(member), text) for text in overloads),
                f"{owner.__name__}.{member.name} is {overloads}",
            )

    def test_the_stub_describes_the_module(self):
        stub = Path(_native.__file__).with_name("_native.pyi")
        self.check(_native, ast.parse(stub.read_text()))
