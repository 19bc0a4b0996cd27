"""Reading YAML within limits. A few lines of nested aliases can stand for billions of values."""

from pathlib import Path
from typing import Any

import yaml

# The zoo's own hyperparameter files nest 7 deep.
MAX_DEPTH = 50


def load_yaml(path: Path, loader_class: type[Any], max_bytes: int, max_values: int) -> Any:
    """
    The file's one document. The limits hold with every alias written out, and are checked before anything is built.

    :raises ValueError: Past a limit.
    :raises yaml.YAMLError: If it is not YAML.
    """
    if path.stat().st_size > max_bytes:
        raise ValueError(f"it may hold at most {max_bytes:,} bytes")

    class Loader(loader_class):
        depth = 0

        def compose_node(self, parent: Any, index: Any) -> yaml.Node:
            self.depth += 1
            if self.depth > MAX_DEPTH:
                raise ValueError(f"it may nest at most {MAX_DEPTH} levels")
            node = super().compose_node(parent, index)
            self.depth -= 1
            return node

    content = path.read_bytes()
    try:
        loader = Loader(content)
        loader.name = path.name
        root = loader.get_single_node()
    except yaml.reader.ReaderError as error:
        raise ValueError(
            f"it is not plain UTF-8 text ({error.reason} at position {error.position}). Save it as UTF-8"
        ) from None
    except yaml.MarkedYAMLError as error:
        if "\N{NO-BREAK SPACE}".encode() in content:
            error.note = "The file has a no-break space, as text from a web page may. Type a plain space in its place."
        raise
    if root is None:
        return None
    _check_size(root, max_bytes, max_values)
    return loader.construct_document(root)


def _check_size(root: yaml.Node, max_characters: int, max_values: int) -> None:
    nodes, characters = [(root, 1)], 0
    for node, depth in nodes:
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        else:
            children = [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else node.value
            nodes += [(child, depth + 1) for child in children]
        if len(nodes) > max_values or characters > max_characters or depth > MAX_DEPTH:
            raise ValueError(
                f"with its aliases written out, it may hold at most {max_values:,} values and {max_characters:,} characters, "
                f"and nest at most {MAX_DEPTH} levels"
            )
