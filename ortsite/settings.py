"""Django's settings, from the ONNX_SERVER_* variables and DATABASE_URL."""

import os
from datetime import timedelta
from typing import Any

import environ

from inference import VERSION
from inference.system.run_folder import RunFolder
from ortsite import data_dir, sign_on
from ortsite.flags import FLAGS

_given = {key: flag.value() for key, flag in FLAGS.items()}

DATA_DIR = data_dir.prepare(_given["data_dir"], has_sqlite=not os.environ.get("DATABASE_URL"))
RUN_FOLDER = RunFolder(DATA_DIR)
CACHE_DIR = DATA_DIR / "cache"
CONTENT_DIR = DATA_DIR / "content"
UPLOAD_DIR = _given["model_upload_dir"] or DATA_DIR / "uploads"
CONVERTER_DIR = _given["converter_dir"] or DATA_DIR / "converter"
STORE = _given["store"]
MODEL_DIR = _given["model_dir"]
REPOSITORY_POLL_SECONDS = _given["repository_poll_secs"]
EXTENSION_DIR = _given["extension_dir"]

ANONYMOUS = _given["anonymous"]
PROCESSES = _given["processes"]
RUNS_AT_ONCE = _given["workers"]
MEMORY_BUDGET = _given["memory_budget"]
RUN_MEMORY_LIMIT = _given["run_memory_limit"]
QUEUE_LIMIT = _given["queue_limit"]
GPU_THREADS = _given["gpu_threads"]
REQUEST_TIMEOUT = _given["request_timeout"]
LOAD_TIMEOUT = _given["load_timeout"]
REQUEST_PAYLOAD_LIMIT = _given["request_payload_limit"]
REQUEST_MEMORY_LIMIT = _given["request_memory_limit"] or max(8 * REQUEST_PAYLOAD_LIMIT, 256 * 2**20)
IMAGE_PIXEL_LIMIT = _given["image_pixel_limit"]
MODEL_UPLOAD_LIMIT = _given["model_upload_limit"]
SWAGGER_URL_PATH = _given["swagger_url_path"]
ACCESS_LOG_FILE = _given["access_log_file"]
TRUSTED_PROXY = _given["trusted_proxy"]
SIGN_ON = sign_on.read(_given)

DEBUG = False
SECRET_KEY = os.environ.get("ONNX_SERVER_SECRET_KEY") or data_dir.secret_key(DATA_DIR)
_bound = f"[{_given['bind']}]" if ":" in _given["bind"] else _given["bind"]
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", _bound, *_given["allowed_hosts"]]

SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _given["https_only"] == "true"
SECURE_HSTS_SECONDS = 365 * 86_400 * SECURE_SSL_REDIRECT
# These ask for HSTS on every subdomain and in browsers' lists, which is the domain owner's choice.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

if os.environ.get("DATABASE_URL"):
    _database = environ.Env.db_url_config(os.environ["DATABASE_URL"])
    if "postgresql" not in _database.get("ENGINE", ""):
        raise SystemExit("ortsite: DATABASE_URL must be postgres://USER:PASSWORD@HOST:PORT/NAME")
    # After a failover, a connection would otherwise wait for hours, and the host miss every change.
    _patience = {"connect_timeout": 5, "tcp_user_timeout": 20_000, "keepalives_idle": 5}
    _database["OPTIONS"] = _patience | {"keepalives_interval": 5} | _database.get("OPTIONS", {})
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / data_dir.DATABASE,
        "OPTIONS": {
            "init_command": "PRAGMA journal_mode=WAL",
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "inference.apps.InferenceConfig",
    "models_app",
    "inference.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

# For the admin and the API's documentation. The APIs themselves pass through none of it.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "ortsite.middleware.secure_cookies",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "inference.admin.versions.uploads.guard_bodies",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "ortsite.middleware.DatabaseOutage",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "ortsite.urls"
WSGI_APPLICATION = "ortsite.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# By user and address together, so that a stranger's guesses lock no one else out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_RESET_ON_SUCCESS = True
AXES_CLIENT_IP_CALLABLE = "ortsite.middleware.address_of"
AXES_LOCKOUT_TEMPLATE = "admin/ortsite/locked_out.html"
AXES_ENABLE_ADMIN = AXES_VERBOSE = False
AXES_DISABLE_ACCESS_LOG = True
LOGIN_REDIRECT_URL = "/admin/"
USE_I18N = False
FORMAT_MODULE_PATH = "ortsite.formats"
TIME_ZONE = "UTC"

# Served straight from the installed packages, so that there is no collect step.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
DATA_UPLOAD_MAX_NUMBER_FILES = 1000

REST_FRAMEWORK = {
    "DEFAULT_SCHEMA_CLASS": "inference.api.openapi.generator.TableSchema",
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "UNAUTHENTICATED_USER": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "ortsite",
    "DESCRIPTION": "Serves ONNX models over the sessions API and the Open Inference Protocol.",
    "VERSION": VERSION,
    "SERVE_URLCONF": "inference.api.urls",
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}

_LEVELS = {"warn": "WARNING", "fatal": "CRITICAL"}
LOG_LEVEL = _LEVELS.get(_given["log_level"], _given["log_level"].upper())
_destination: dict[str, Any] = (
    {"class": "logging.handlers.WatchedFileHandler", "filename": _given["log_file"], "delay": True}
    if _given["log_file"]
    else {"class": "logging.StreamHandler"}
)
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s [%(process)d] %(levelname)s %(message)s"}},
    "handlers": {"log": {**_destination, "formatter": "plain"}},
    "root": {"handlers": ["log"], "level": LOG_LEVEL},
    "loggers": {
        "axes": {"level": "WARNING"},
        "django": {"handlers": [], "level": "NOTSET"},
        "django.request": {"level": "ERROR"},
        "django.security.DisallowedHost": {"handlers": [], "level": "CRITICAL"},
        "django.security.DisallowedModelAdminLookup": {"level": "CRITICAL"},
        "django.db": {"level": "INFO"},
        "django.template": {"level": "INFO"},
        # At the level debug, these would log request signatures, and images' metadata.
        **{name: {"level": "WARNING"} for name in ("boto3", "botocore", "s3transfer", "urllib3")},
        "authlib": {"level": "WARNING"},  # It would log the secrets of a login.
        "PIL": {"level": "WARNING"},
        "filelock": {"level": "INFO"},
        "gunicorn.error": {"handlers": [], "level": LOG_LEVEL, "propagate": True},
        "gunicorn.access": {"handlers": [], "level": "CRITICAL"},
    },
}
