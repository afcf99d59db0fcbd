"""Which release is being imitated, and how a name is limited to the releases that have it."""

import json
import os

FOLDER = os.environ["FAKE_TENSORRT"]


def read_config():
    with open(os.path.join(FOLDER, "fake_tensorrt.json")) as stream:
        return json.load(stream)


CONFIG = read_config()
VERSION = tuple(map(int, CONFIG["version"].split(".")[:2]))


def within(since=(0,), before=(99,)):
    return since <= VERSION < before


def only(since=(0,), before=(99,)):
    """Mark a member of a `Bound` class as existing in these releases alone."""
    return lambda member: member if within(since, before) else NotImplemented


class Bound:
    """Like a class of pybind11's, it takes no public attribute that it does not have."""

    def __init_subclass__(cls):
        for name in [name for name, member in vars(cls).items() if member is NotImplemented]:
            delattr(cls, name)

    def __setattr__(self, name, value):
        if not name.startswith("_") and not hasattr(type(self), name):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        super().__setattr__(name, value)


class Member:
    """A member of an enumeration. As in the bindings, it is no int."""

    def __init__(self, enumeration, name, value):
        self.name, self._text, self._value = name, f"{enumeration}.{name}", value

    def __int__(self):
        return self._value

    def __repr__(self):
        return self._text


def enumeration(title, **present):
    """Number the members that are present, in order."""
    names = [name for name, there in present.items() if there]
    members = {name: Member(title, name, value) for value, name in enumerate(names)}
    return type(title, (), dict(members, __members__=members))
