"""A tool is a function. Its signature is its schema, and its docstring is what the model reads."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal

import msgspec
from msgspec import Struct

from pisub.errors import PisubError, unknown
from pisub.mcp.call import Call

Effect = Literal["reads", "adds", "destroys"]
Handler = Callable[..., object]


class Tool(Struct, frozen=True):
    handler: Handler
    effect: Effect
    arguments: type[Struct]

    def listing(self) -> dict[str, Any]:
        """Flat and small: some CLIs reject a union or a reference, and every byte is paid for in every request."""
        fields = msgspec.structs.fields(self.arguments)
        schema: dict[str, Any] = {"type": "object", "properties": {each.name: _schema(each.type) for each in fields}}
        if required := [each.name for each in fields if each.required]:
            schema["required"] = required
        hints = {"readOnlyHint": self.effect == "reads", "destructiveHint": self.effect == "destroys"}
        description = " ".join((self.handler.__doc__ or "").split())
        return {"name": self.handler.__name__, "description": description, "inputSchema": schema, "annotations": hints}

    def __call__(self, call: Call, given: Mapping[str, Any]) -> object:
        """Many models fill in every field, so a blank one counts as absent."""
        fields = {each.name: each.type for each in msgspec.structs.fields(self.arguments)}
        values = {name: value for name, value in given.items() if not _blank(value)}
        for name in values.keys() - fields.keys():
            raise unknown(f"argument of {self.handler.__name__}:", name, fields)
        try:
            shaped = {name: _as_meant(value, _schema(fields[name])["type"]) for name, value in values.items()}
            typed = msgspec.convert(shaped, self.arguments, strict=False)
        except msgspec.ValidationError as error:
            raise PisubError(f"Wrong arguments for {self.handler.__name__}: {error}. See its schema.") from None
        return self.handler(call, **msgspec.structs.asdict(typed))


def tool(effect: Effect) -> Callable[[Handler], Tool]:
    """The function takes a `Call`, and then the model's arguments."""

    def make(handler: Handler) -> Tool:
        _, *parameters = inspect.signature(handler).parameters.values()
        fields: list[Any] = [
            (each.name, each.annotation, *([] if each.default is each.empty else [each.default])) for each in parameters
        ]
        return Tool(handler, effect, msgspec.defstruct(handler.__name__, fields))

    return make


def _schema(annotation: Any) -> dict[str, Any]:
    schema = msgspec.json.schema(annotation)
    schema = next((each for each in schema.get("anyOf", ()) if each.get("type") != "null"), schema)
    return {"type": "string", **schema}


def _blank(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_blank, value))
    return value is None or value == {} or (isinstance(value, str) and not value.strip())


def _as_meant(value: Any, kind: str) -> Any:
    """Models send a list as JSON text or as its one item, and a duration as a number."""
    if kind == "array" and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = parsed if isinstance(parsed := json.loads(value), list) else value
        value = value if isinstance(value, list) else [value]
    if kind == "array" and isinstance(value, list):
        return [item for item in value if not _blank(item)]
    return str(value) if kind == "string" and type(value) in (int, float) else value
