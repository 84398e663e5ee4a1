"""The local page serves only the user who runs rebut."""

import os
import subprocess
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from rebut.web import peers
from rebut.web.server import Page, card_url


@pytest.mark.skipif(os.geteuid() or not peers.are_known(), reason="Only root on Linux can be another user.")
def test_another_user_is_refused(project):
    def status(user):
        script = (
            rf"exec 3<>/dev/tcp/127.0.0.1/{page.port}; printf 'GET / HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3"
        )
        words = ["bash", "-c", f"{script}; head -1 <&3"]
        return subprocess.run(words, user=user, cwd="/", capture_output=True, text=True).stdout.split()[1]

    with Page(project) as page:
        assert (status(0), status(65534)) == ("200", "403")
        # The header does not choose whose socket is looked up.
        urlopen(Request(page.url(), headers={"X-Forwarded-For": "127.0.0.2"})).close()


def test_elsewhere_the_address_holds_a_secret(project, monkeypatch):
    monkeypatch.setattr(peers, "are_known", lambda: False)
    with Page(project) as page:
        bare = f"http://127.0.0.1:{page.port}"
        with urlopen(card_url(project)) as response:
            assert f'data-events="{page.url().removeprefix(bare)}events"' in response.read().decode()
        for path in ("/", "/events", f"/{'0' * 32}/"):
            with pytest.raises(HTTPError, match="403") as refusal:
                urlopen(bare + path)
            refusal.value.close()
