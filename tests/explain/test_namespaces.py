"""The namespace pages."""

import pytest


def test_a_namespace_shows_what_applies_and_what_the_draft_would_change(sample, client_as):
    client = client_as("viewer")
    (_, published), (_, drafted) = client.get("/namespaces/sandbox/").context["effects"]
    assert (published.routed, published.queue, published.overrides[0][0].name) == (
        True,
        "root.sandbox",
        "interactive",
    )
    assert (drafted.routed, drafted.overrides) == (False, [])
    assert "the blacklist matches (^sandbox$)" in drafted.reasons[0].message
    assert len(client.get("/namespaces/kube-system/").context["effects"]) == 1
    assert "min 300m, max 8" in client.get("/namespaces/reports/").text
    assert client.get("/namespaces/absent/").status_code == 404


def test_the_list_of_namespaces_has_their_effect_and_load(sample, client_as):
    lines = (
        b"".join(client_as("viewer").get("/namespaces/?q=shop&format=csv").streaming_content)
        .decode()
        .splitlines()
    )
    (line,) = lines[1:]
    assert line.startswith(f'"shop","YuniKorn","services-trial (audit)","root.web",16,26000,{42 << 30}')


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("tier=batch", ["etl", "reports", "training"]),
        ("tier = service", ["search", "shop"]),
        ("tier in (interactive), kubernetes.io/metadata.name!=sandbox", ["notebooks"]),
        ("interact", ["notebooks", "sandbox"]),
        ("tier in (", []),
    ],
)
def test_namespaces_are_found_by_a_label_selector(sample, client_as, text, names):
    page = client_as("viewer").get("/namespaces/", {"q": text}).context["page"]
    assert [row.name for row in page] == names
