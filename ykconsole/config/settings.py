"""Django settings for the console, the worker and the commands. docs/configuration.md lists the variables."""

from pathlib import Path

from ykconsole.config import env_vars as env
from ykconsole.config import logs
from ykconsole.config.environment import read_environment
from ykconsole.engine.yaml.nodes import MAX_BYTES

ENVIRONMENT = read_environment()
DEMO = env.get_bool("DEMO")
REDIS_URL = env.get_str("REDIS_URL")
PUBLIC_METRICS = env.get_bool("PUBLIC_METRICS")
HISTORY_DAYS = env.get_int("HISTORY_DAYS", 30)
HISTORY_MB = env.get_int("HISTORY_MB", 5120)
AUDIT_DAYS = env.get_int("AUDIT_DAYS", 400)

SECRET_KEY = env.secret_key(ENVIRONMENT.data_dir)
DATABASES = {"default": env.database(ENVIRONMENT.data_dir)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# Sign-in counters, like sessions, are in the database: replicas share them, and Redis may be down.
# The table is large so that a flood of guesses cannot evict a counter.
CACHES = {
    "default": {
        "BACKEND": "ykconsole.accounts.cache.StrictDatabaseCache",
        "LOCATION": "accounts_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

INSTALLED_APPS = [
    *(["ykconsole.demo"] if DEMO else []),
    "ykconsole.teams",
    "ykconsole.dashboard",
    "ykconsole.changes",
    "ykconsole.explain",
    "ykconsole.advice",
    "ykconsole.delivery",
    "ykconsole.workloads",
    "ykconsole.timetable",
    "ykconsole.policy",
    "ykconsole.accounts",
    "ykconsole.common",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "bootstrap",
    "crispy_forms",
    "crispy_bootstrap5",
    "django_filters",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "ykconsole.common.middleware.RequestLimitsMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "ykconsole.accounts.middleware.AuthorizationMiddleware",
    "ykconsole.common.concurrency.ConcurrencyMiddleware",
    # After those two, because it parses the body.
    "django.middleware.csrf.CsrfViewMiddleware",
    "ykconsole.common.api.query.QueryParameterMiddleware",
]
TEAM_DIRECTORY = "ykconsole.policy.published.published_teams"
ROOT_URLCONF = "ykconsole.config.urls"
LOGGING = logs.LOGGING
USE_I18N = False
TIME_ZONE = "UTC"

# Requests

LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS = LOOPBACK_HOSTS + env.get_list("ALLOWED_HOSTS")
ALLOWED_HOSTS += [f"[{address}]" if ":" in address else address for address in env.get_list("BIND")]
# A client that forges this header affects only its own connection.
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
TRUSTED_PROXIES = env.get_int("TRUSTED_PROXIES", 0)
DATA_UPLOAD_MAX_MEMORY_SIZE = FILE_UPLOAD_MAX_MEMORY_SIZE = MAX_BYTES
CSRF_FAILURE_VIEW = "ykconsole.common.errors.csrf_failure"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "base-uri": ["'none'"],
        "object-src": ["'none'"],
        "frame-ancestors": ["'none'"],
        "form-action": ["'self'"],
    }
}

# Pages

_PACKAGE = Path(__file__).parents[1]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel has the templates inside the package, a checkout beside it.
        "DIRS": [
            _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
        ],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
                "ykconsole.accounts.context_processors.layout",
            ],
            "builtins": ["ykconsole.common.templatetags.builtins", "django.templatetags.static"],
        },
    }
]
CRISPY_TEMPLATE_PACK = CRISPY_ALLOWED_TEMPLATE_PACKS = "bootstrap5"
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

# Accounts

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
# Cookies ignore the port, so Django's usual names would collide with other sites on localhost.
SESSION_COOKIE_NAME = "ykconsole_session"
CSRF_COOKIE_NAME = "ykconsole_csrf"
SESSION_COOKIE_AGE = 12 * 60 * 60
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_USER_MODEL_EMAIL_FIELD = None
ACCOUNT_SIGNUP_FIELDS = ["username*", "password1*"]
ACCOUNT_ADAPTER = "ykconsole.accounts.signin.AccountAdapter"
ACCOUNT_LOGOUT_REDIRECT_URL = LOGIN_URL
ACCOUNT_RATE_LIMITS = {"login": None, "login_failed": "30/m/ip,5/5m/key"}
SOCIALACCOUNT_ADAPTER = "ykconsole.accounts.sso.SocialAccountAdapter"
# Single sign-on starts from a link, because the content security policy does not let a form redirect to
# another site.
SOCIALACCOUNT_LOGIN_ON_GET = True
SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": env.oidc_apps()}}
OIDC_GROUPS_CLAIM = env.get_str("OIDC_GROUPS_CLAIM", "groups")
OIDC_ROLE_GROUPS = {
    role: env.get_list(f"OIDC_{role.upper()}_GROUPS") for role in ("admin", "editor", "viewer")
}

# API

FILTERS_EMPTY_CHOICE_LABEL = "Any"
REST_FRAMEWORK = {
    # AuthorizationMiddleware has authenticated and authorised the request before any view runs.
    "DEFAULT_AUTHENTICATION_CLASSES": ["ykconsole.accounts.middleware.ApiAuthentication"],
    "DEFAULT_PARSER_CLASSES": ["ykconsole.common.api.formats.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["ykconsole.common.api.formats.JsonRenderer"],
    "DEFAULT_PAGINATION_CLASS": "ykconsole.common.api.pagination.OffsetPagination",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "ykconsole.common.api.openapi.OperationSchema",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "ykconsole.common.api.errors.exception_handler",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "ykconsole",
    "VERSION": "v1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": ["ykconsole.common.api.openapi.add_shared_parts"],
}
