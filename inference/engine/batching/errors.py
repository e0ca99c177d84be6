"""How a proof ends early."""


class Unproved(Exception):
    """The proof cannot go on. The message is a clause that can follow "because"."""


class NodeUnproved(Exception):
    """A rule does not cover its node. The message is what the node does: "mixes rows"."""


MIXES_ROWS = "works along the batch axis, and so may mix rows"
USES_ROW_COUNT = "computes with the number of rows"
USES_ROW_PLACE = "computes with a row's place in the batch"
MISALIGNED = "lines the batch axis up with an axis that is not the batch axis"
