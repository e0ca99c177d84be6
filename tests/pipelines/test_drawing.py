from itertools import combinations

from hypothesis import given, settings

from inference.admin.pipelines.drawing import HEIGHT, WIDTH, draw
from inference.schema.pipelines.definition import clean_definition
from tests.support.pipelines import graphs


@settings(max_examples=50)
@given(graphs())
def test_boxes_lie_within_the_drawing_apart_and_below_those_that_feed_them(graph):
    steps, values = graph
    drawn = draw(clean_definition({"inputs": ["x"], "outputs": list(values), "steps": steps}))
    corners = drawn.corners
    for x, y in corners.values():
        assert 0 <= x <= drawn.width - WIDTH
        assert 0 <= y <= drawn.height - HEIGHT
    for (x, y), (other_x, other_y) in combinations(corners.values(), 2):
        assert abs(x - other_x) > WIDTH or abs(y - other_y) > HEIGHT
    tops = {step["outputs"]["y"]: corners[at][1] for at, step in enumerate(steps)}
    for step in steps:
        assert all(tops.get(each, 0) < tops[step["model"]] for each in step["inputs"].values())
