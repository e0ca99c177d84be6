from models_app.models import Version
from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.models import zipped

DOUBLER = models.times(2)


def test_a_version_lists_what_it_ignores_of_its_config_and_labels(site, api):
    config = b"""
        name: "m" max_batch_size: 0 dynamic_batching { max_queue_delay_microseconds: 5 }
        input [ { name: "x" data_type: TYPE_FP32 dims: [ -1 ] reshape { shape: [ -1 ] } } ]
        output [ { name: "y" label_filename: "own.txt" } ]
        response_cache { enable: true }
    """
    files = {"config.pbtxt": config, "own.txt": b"a", "labels.txt": b"b"}
    uploaded, in_folder = api.serve(zipped(files | {"model.onnx": DOUBLER})), new_name()
    models.write(site.models / in_folder, files | {"1/model.onnx": DOUBLER})
    ok(api.post(f"/v2/repository/models/{in_folder}/load"))
    keys = ["dynamic_batching.max_queue_delay_microseconds", "input.reshape", "response_cache"]
    keys.append("dynamic_batching")
    for name in (uploaded, in_folder):
        expected = [*(f"config.pbtxt: {key}" for key in keys), "labels.txt"]
        assert Version.objects.get(model__name=name).triton_config["ignored"] == expected
