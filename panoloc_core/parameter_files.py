"""What a file of settings gives each of panoloc's nodes.

The launch files use this too, outside the nodes' environment, so it imports nothing but PyYAML.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

NODES = ("retrieval", "verification", "player")
# Each node has these for itself. Any other setting is the whole pipeline's, whichever node it is given to.
_OF_A_PROCESS = ("threads", "runtime", "max_latency_s")
_OF_THE_PLAYER = ("bag", "out", "rate", "truth_topic")
_OF_ROS = ("start_type_description_service", "qos_overrides")
_PARAMETERS = "ros__parameters"
_MEANT_FOR_US = re.compile(r"panoloc|/(retrieval|verification)(_node)?$|/bag_player$")


class ParameterFileError(ValueError):
    """The message gives the cause and the remedy, but not the file."""


@dataclass(frozen=True)
class _Section:
    name: str  # a node's full name, perhaps with wildcards
    values: dict[str, Any]
    nodes: tuple[str, ...]  # those of `NODES` that it names

    @property
    def rank(self) -> int:
        """A section for some nodes beats one for all of panoloc's, which beats one for every node."""
        return 0 if self.name == "/**" else 1 if self.nodes == NODES else 2


class ParameterFile:
    """Lines of "name: value", or a ROS parameter file with its sections."""

    def __init__(self, path: Path, settings: Collection[str], namespace: str | None = None) -> None:
        """`settings` are the names of panoloc's. `namespace` holds panoloc's own; None stands for any."""
        try:
            sections = _read_sections(path)
        except (OSError, yaml.YAMLError) as error:
            raise ParameterFileError(f"cannot read or parse it: {' '.join(str(error).split())}") from error
        self.has_sections = all(name for name, _ in sections)
        self.unused: list[str] = []  # the sections for other nodes
        self._sections: list[_Section] = []
        for name, values in sections:
            if nodes := _nodes_named(name or "/**", namespace):
                self._sections.append(_Section(name or "/**", values, nodes))
            elif _MEANT_FOR_US.search(name) and values.keys() & settings and not _nodes_named(name, None):
                raise ParameterFileError(
                    f"the section {name} names none of panoloc's nodes; "
                    f"name it /**, or one of {', '.join(f'/panoloc/{node}' for node in NODES)}"
                )
            else:
                self.unused.append(name)

    def values(self, node: str | None = None, overridden: Collection[str] = ()) -> dict[str, Any]:
        """The settings of one node, or of a command that does the work of all. Without the `overridden`."""
        candidates: dict[str, list[_Section]] = {}
        for section in self._sections:
            for name in section.values:
                if name not in overridden and _reaches(name, section, node):
                    candidates.setdefault(name, []).append(section)
        return {name: _agreed_value(name, sections) for name, sections in candidates.items()}


def _reaches(name: str, section: _Section, node: str | None) -> bool:
    if name.startswith(_OF_ROS):
        return False
    if name in _OF_THE_PLAYER and section.nodes == ("player",):
        return node == "player"
    if name in _OF_A_PROCESS:
        return node in section.nodes if node else section.nodes != ("player",)
    return True


def _agreed_value(name: str, sections: list[_Section]) -> Any:
    highest = max(section.rank for section in sections)
    first, *others = (section for section in sections if section.rank == highest)
    for other in others:
        if other.values[name] != first.values[name]:
            raise ParameterFileError(
                f"{name} is {first.values[name]} under {first.name} but {other.values[name]} under "
                f"{other.name}, and only one can hold; give it once, under /**"
            )
    return first.values[name]


def _nodes_named(section: str, namespace: str | None) -> tuple[str, ...]:
    """As in ROS, * stands for one part of a name, and ** for any number of parts."""
    if namespace is None:
        before, found, _ = f"{section}/".rpartition("/panoloc/")
        namespace = before if found else ""
    wildcards = {"*": "/[^/]+", "**": "(/[^/]+)*"}
    pattern = "".join(wildcards.get(part, f"/{re.escape(part)}") for part in section.split("/")[1:])
    return tuple(node for node in NODES if re.fullmatch(pattern, f"{namespace.rstrip('/')}/panoloc/{node}"))


def _read_sections(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """Each one's name and values. A file of plain lines is one section without a name."""
    root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    if root is None:
        return [("", {})]
    if isinstance(root, yaml.MappingNode) and any(isinstance(one, yaml.MappingNode) for _, one in root.value):
        return list(_walk(root, ""))
    return [("", _values(root))]


def _walk(mapping: yaml.MappingNode, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Namespaces may be nested. A loaded dictionary would not do, as it hides a section that comes twice."""
    for key, content in mapping.value:
        if key.value == _PARAMETERS and name:
            yield name, _values(content)
        elif isinstance(content, yaml.MappingNode):
            yield from _walk(content, f"{name}/{str(key.value).strip('/')}")
        else:
            raise ParameterFileError(
                f"line {key.start_mark.line + 1}: {key.value} is outside any node's {_PARAMETERS}; "
                f"put it under /** and {_PARAMETERS}"
            )


def _values(content: yaml.Node) -> dict[str, Any]:
    values = yaml.safe_load(yaml.serialize(content)) or {}
    if not isinstance(values, dict):
        raise ParameterFileError("expected lines of 'name: value'")
    return {str(name): value for name, value in values.items()}
