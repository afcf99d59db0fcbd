"""Reduces documents to what must last, and lists where two of them differ."""

from collections import defaultdict

#: Objects whose keys are data. A further key there is a change, and no added field.
MAPS = {"cases", "operators", "tests", "types", "seconds"}


def differences(old, new, path="", key=None):
    """Yield each place where `new` lacks something of `old`, or has another value. Added fields are allowed."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from differences(value, new[name], f"{path}/{name}", name)
            else:
                yield f"{path}/{name} is gone"
        if key in MAPS:
            yield from (f"{path}/{name} is new" for name in new if name not in old)
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{path} had {len(old)} items, and has {len(new)}"
        for position, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(*pair, f"{path}/{position}")
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield f"{path} was {old!r:.300}, and is {new!r:.300}"


def assert_unchanged(old, new):
    found = list(differences(old, new))
    assert not found, "\n".join([f"{len(found)} differences:", *found[:20]])


def field_types(document):
    """Return the JSON types at each path. The items of a list share a path, and null counts as no type."""
    names = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
    found = defaultdict(set)

    def visit(value, path):
        found[path].update(() if value is None else [names[type(value)]])
        if isinstance(value, dict):
            for key, each in value.items():
                visit(each, f"{path}/{key}")
        elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
            for each in value:
                visit(each, f"{path}[]")

    visit(document, "")
    return {path: sorted(types) for path, types in sorted(found.items())}


def schema_outline(schema):
    """Return the types, the enum values and the required keys at each path, whatever the definitions are called."""
    found = defaultdict(lambda: {"type": set(), "enum": set(), "required": set()})

    def visit(node, path):
        if not isinstance(node, dict):
            return
        if "$ref" in node:
            _, section, name = node["$ref"].split("/")
            visit(schema[section][name], path)
        types = node.get("type", [])
        found[path]["type"].update([types] if isinstance(types, str) else types)
        found[path]["enum"].update(node.get("enum", [node["const"]] if "const" in node else []))
        found[path]["required"].update(node.get("required", []))
        for option in (*node.get("anyOf", []), *node.get("oneOf", []), *node.get("allOf", [])):
            visit(option, path)
        for key, each in node.get("properties", {}).items():
            visit(each, f"{path}/{key}")
        for each in (node.get("additionalProperties"), *node.get("patternProperties", {}).values()):
            visit(each, f"{path}/*")
        visit(node.get("propertyNames"), f"{path}/(keys)")
        for each in (node.get("items"), *node.get("prefixItems", [])):
            visit(each, f"{path}[]")

    visit(schema, "")
    return {path: {key: sorted(values, key=str) for key, values in facts.items()} for path, facts in found.items()}
