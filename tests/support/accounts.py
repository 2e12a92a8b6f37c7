"""A fixed cast for tests: one user of each role, named after it, and clients that act as them."""

import pytest
from django.test import Client

PASSWORD = "correct horse battery"


def user_with(role):
    from ykconsole.accounts.models import User

    user, created = User.objects.get_or_create(username=role, defaults={"role": role})
    if created:
        user.set_password(PASSWORD)
        user.save()
    return user


@pytest.fixture
def client_as(db):
    """`client_as("editor")` is a Django test client signed in with that role."""

    def sign_in(role):
        client = Client()
        client.force_login(user_with(role))
        return client

    return sign_in


@pytest.fixture
def api_as(db):
    """`api_as("editor")` is a DRF test client that sends JSON, with a token of the user named `editor`."""
    from rest_framework.test import APIClient

    from ykconsole.accounts.roles import Actor
    from ykconsole.accounts.tokens import create_token

    def authorise(role):
        actor = Actor(role, role, user_id=user_with(role).pk)
        _, secret = create_token("tests", role, actor=actor)
        client = APIClient()
        client.credentials(HTTP_AUTHORIZATION=f"Bearer {secret}")
        return client

    return authorise
