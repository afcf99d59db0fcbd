"""JSON Schemas of the files that people write, for editors to complete and check them."""

from __future__ import annotations

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from trtmatrix.config.case import CaseFile
from trtmatrix.config.entries import CatalogFile
from trtmatrix.config.toml_reader import StrictModel

SCHEMAS: dict[str, type[StrictModel]] = {"case": CaseFile, "catalog": CatalogFile}


class _ForToml(GenerateJsonSchema):
    """Draft 7, which TOML editors understand. TOML has no null, and a key is its own title."""

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        written = super().default_schema(schema)
        if written.get("default") is None or isinstance(written["default"], dict):
            written.pop("default", None)
        return written

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        written = super().tuple_schema(schema)
        if "prefixItems" in written:
            written["items"] = written.pop("prefixItems")
        return written

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text(name: str) -> str:
    schema = SCHEMAS[name].model_json_schema(ref_template="#/definitions/{model}", schema_generator=_ForToml)
    schema["definitions"] = schema.pop("$defs")
    return json.dumps({"$schema": "http://json-schema.org/draft-07/schema#", **schema}, indent=1) + "\n"
