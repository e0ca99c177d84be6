import numpy as np
from hypothesis import strategies as st

from inference.tasks.detection.layouts import Candidates
from inference.tasks.detection.suppression import select
from tests.support.properties import for_all

CANDIDATE = st.tuples(*[st.integers(0, 6)] * 4, st.integers(0, 8), st.integers(0, 1))


def overlap(first, second):
    """Counts the cells that two boxes cover."""
    a, b = (
        {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}
        for box in (first, second)
    )
    return len(a & b) / (len(a | b) or 1)


@for_all(st.lists(CANDIDATE, max_size=12), st.sampled_from([0, 0.25, 0.5, 1]), st.integers(1, 12))
def test_a_box_is_kept_unless_it_is_unlikely_or_a_kept_one_covers_it(given, iou, most):
    boxes = [(x, y, x + width, y + height) for x, y, width, height, _, _ in given]
    scores, classes = [each[4] / 8 for each in given], [each[5] for each in given]
    expected = []
    for at in sorted(range(len(given)), key=lambda at: -scores[at]):
        rivals = (each for each in expected if classes[each] == classes[at])
        if scores[at] > 0.25 and all(overlap(boxes[at], boxes[each]) <= iou for each in rivals):
            expected.append(at)
    found = Candidates(np.float32(boxes).reshape(-1, 4), np.float32(scores), np.int64(classes))
    assert select(found, 0.25, iou, most).tolist() == expected[:most]
