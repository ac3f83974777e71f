"""The host's own check of an answer against a JSON Schema."""

import json
import re
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from pisub.errors import PisubError
from pisub.files import read_user_file
from pisub.text import one_line


def read_schema(path: Path) -> str:
    try:
        schema = json.loads(read_user_file(path))
    except (ValueError, RecursionError) as error:
        raise PisubError(f"The schema {path} is not valid JSON: {error}.") from None
    return checked_schema(schema, str(path))


def checked_schema(schema: Any, where: str) -> str:
    """The schema as compact JSON."""
    if not isinstance(schema, dict):
        raise PisubError(f'The schema {where} must be a JSON object, such as {{"type": "object"}}.')
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
        resource = DRAFT202012.create_resource(schema)
        _follow_references(resource, Registry().resolver_with_root(resource))
    except SchemaError as error:
        raise PisubError(f"The schema {where} is wrong at {error.json_path}: {one_line(error.message, 200)}.") from None
    except Unresolvable as error:
        raise PisubError(f"The schema {where} refers to {error.ref!r}, which is not in it. Put it in $defs.") from None
    except RecursionError:
        raise PisubError(f"The schema {where} is nested too deeply. Flatten it.") from None
    return json.dumps(schema, separators=(",", ":"))


def conform(answer: str, schema_json: str) -> tuple[str, str | None]:
    """The answer without a code fence around it, and how it breaks the schema, if it does."""
    fenced = re.fullmatch(r"```\w*\s*\n(.*)\n\s*```", answer.strip(), re.DOTALL)
    text = (fenced[1] if fenced else answer).strip()
    schema = json.loads(schema_json)
    # An empty registry keeps the validator from fetching a reference over the network.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(json.loads(text, parse_constant=_refuse)))
    except (ValueError, RecursionError) as problem:
        return text, f"it is not JSON ({problem})"
    return text, error and f"at {error.json_path}, {one_line(error.message, 500)}"


def _follow_references(resource: Any, resolver: Any) -> None:
    if isinstance(resource.contents, dict) and isinstance(reference := resource.contents.get("$ref"), str):
        resolver.lookup(reference)
    for inner in resource.subresources():
        _follow_references(inner, resolver.in_subresource(inner))


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")
