"""Names a model's parts in a reason, as short, printable text whatever the file holds."""

from onnx import NodeProto

from inference.wording import quote, shorten


def name_value(name: str | bytes) -> str:
    # Protobuf gives bytes for a string that is not UTF-8.
    return shorten(quote(name.decode(errors="replace") if isinstance(name, bytes) else name), 100)


def name_node(node: NodeProto) -> str:
    operator = name_value(node.op_type).strip("'")
    if node.name:
        return f"the {operator} node {name_value(node.name)}"
    return f"the {operator} node that gives {name_value(next(filter(None, node.output), ''))}"
