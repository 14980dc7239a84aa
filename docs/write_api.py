"""Writes api.md from public_api.toml, and the stub of `lz.models` for editors: `python docs/write_api.py`."""

import inspect
import re
import tomllib
from annotationlib import Format
from functools import reduce
from pathlib import Path

import latentzoo as lz
from latentzoo.models._registry import list_entries

DOCS_DIRECTORY = Path(__file__).parent
# Users receive instances of these, and never call their constructors.
RETURNED_TYPES = (
    Exception,
    lz.Result,
    lz.FilterRun,
    lz.Panel,
    lz.TopicModel,
    lz.text.Sentences,
    lz.text.WordCounts,
)
MODEL_PARAMETER_COUNT = 5  # the later parameters of `Model` are set by its methods
INTRODUCTION = """\
# API reference

After `import latentzoo as lz`. `help()` on any name explains its arguments. Names that no page of the \
manual shows are private."""


def read_public_names():
    """Return each module's public names, each with its list of public members."""
    modules = tomllib.loads((DOCS_DIRECTORY / "public_api.toml").read_text("utf-8"))
    model_names = {name: [] for name in sorted(entry.name for entry in list_entries())}
    return {"lz": modules.pop("lz"), "lz.models": model_names, **modules}


def get_module(module_name):
    return reduce(getattr, module_name.split(".")[1:], lz)


def format_signature(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, RETURNED_TYPES)):
        return ""
    signature = inspect.signature(value, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    if value is lz.Model:
        parameters = parameters[:MODEL_PARAMETER_COUNT]
    return re.sub(r"<.*? at 0x\w+>|<factory>", "...", str(inspect.Signature(parameters)))


def format_row(name, value):
    docstring = inspect.getdoc(value)
    if not docstring:
        raise ValueError(f"{name} is public, but has no docstring")
    summary = docstring.partition("\n")[0].replace("|", r"\|")
    return f"| `{name}{format_signature(value)}` | {summary} |"


def format_page():
    lines = [INTRODUCTION]
    for module_name, names in read_public_names().items():
        lines += ["", f"## {module_name}", "", "| Name | Description |", "|---|---|"]
        for name, members in names.items():
            value = getattr(get_module(module_name), name)
            lines.append(format_row(name, value))
            lines += [format_row(f"{name}.{member}", getattr(value, member)) for member in members]
    return "\n".join(lines) + "\n"


def format_stub():
    entries = sorted(list_entries())
    return "".join(f"from .{entry.module} import {entry.name} as {entry.name}\n" for entry in entries)


if __name__ == "__main__":
    (DOCS_DIRECTORY.parent / "zoo/models/__init__.pyi").write_text(format_stub(), encoding="utf-8")
    (DOCS_DIRECTORY / "api.md").write_text(format_page(), encoding="utf-8")
