"""Checks stats against the published schema."""

import json

from toolchains import ROOT

SCHEMA = json.loads((ROOT / "docs" / "stats.schema.json").read_text())
OBJECTS = [SCHEMA, *(each for each in SCHEMA["$defs"].values() if "properties" in each)]

# Readers have to accept more fields, but this release may write none that is not published.
for each in OBJECTS:
    each["additionalProperties"] = False


def checked(stats):
    import jsonschema  # here, so that a machine for GPU tests can collect without it

    jsonschema.validate(stats, SCHEMA)
    return stats
