"""What the page shell needs. It makes no query, so an error page still renders when the database is down."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest

from ykconsole.accounts.roles import actor_of


def shell(request: HttpRequest) -> dict[str, Any]:
    return {"actor": actor_of(request), "demo": settings.DEMO}
