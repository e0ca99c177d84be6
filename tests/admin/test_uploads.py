from tests.support.clients import Api


def test_the_admin_takes_no_large_body_from_a_stranger(site):
    with Api(site.url) as stranger:
        files = {"upload": ("model.onnx", bytes(3 * 2**20))}
        assert stranger.post("/admin/login/", files=files).status_code == 413
        assert (
            "/admin/login/"
            in stranger.post("/admin/models_app/version/add/", files=files).headers["Location"]
        )
