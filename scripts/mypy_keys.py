"""A mypy plug-in that makes `facts.get("contianer")` an error. By itself, mypy only checks `facts[...]`."""

from mypy.nodes import StrExpr
from mypy.plugin import Plugin
from mypy.plugins.default import typed_dict_get_callback
from mypy.types import TypedDictType


def checked_get(context):
    key = context.args[0][0]
    if (
        isinstance(context.type, TypedDictType)
        and isinstance(key, StrExpr)
        and key.value not in context.type.items
    ):
        context.api.msg.typeddict_key_not_found(context.type, key.value, key)
    return typed_dict_get_callback(context)


class Keys(Plugin):
    def get_method_hook(self, fullname):
        return checked_get if fullname == "typing.Mapping.get" else None


def plugin(version):
    return Keys
