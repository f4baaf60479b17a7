"""Asking a running viewer, as its page does."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit


class Client:
    def __init__(self, viewer):
        self.viewer, self.url = viewer, viewer.url

    def fetch(self, path, body=None, **headers):
        """A path that starts with a slash goes without the token."""
        connection = HTTPConnection("127.0.0.1", self.viewer.port)
        address = path if path.startswith("/") else urlsplit(self.url).path + path
        sent = {"content-type": "application/json"} | headers
        connection.request("POST" if body else "GET", address, body and json.dumps(body), sent)
        with connection.getresponse() as response:
            response.content = response.read()
        connection.close()
        return response

    def __call__(self, path, body=None):
        return json.loads(self.fetch(path, body).content)
