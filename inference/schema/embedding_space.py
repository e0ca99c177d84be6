"""Whether two models' embeddings can be compared with each other."""

import numpy as np

from inference.schema.element_types import Array

# A vector may move by this share of the distance between unrelated inputs. A cosine alone would
# not do, since some models put every input within a narrow cone.
MOST_DRIFT = 0.3
ROUNDING = 1e-4


def why_another_space(old: Array, new: Array) -> str:
    """Each has a row for each of the same inputs. Returns "" if they are in the same space."""
    if old.shape != new.shape:
        return f"its vectors have {new.shape[1]} dimensions, and not {old.shape[1]}"
    old, new = old.astype(np.float64), new.astype(np.float64)
    between_inputs = 2**0.5 * np.linalg.norm(old - old.mean(axis=0))
    if np.linalg.norm(new - old) <= MOST_DRIFT * between_inputs + ROUNDING * np.linalg.norm(old):
        return ""
    old_lengths, new_lengths = (np.linalg.norm(rows, axis=1) + 1e-30 for rows in (old, new))
    cosine = np.mean((old * new).sum(axis=1) / old_lengths / new_lengths)
    return (
        f"the same input gives vectors with a cosine of {cosine:.2f}, and "
        f"{np.mean(new_lengths / old_lengths):.2g} times the length"
    )
