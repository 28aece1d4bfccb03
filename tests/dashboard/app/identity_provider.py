"""An OIDC provider on loopback that logs in whoever it is told to."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT = "twice"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        if url.path == "/authorize":
            asked = dict(parse_qsl(url.query))
            provider.nonce = asked["nonce"]
            granted = {"code": "granted"} if provider.email else {"error": "access_denied"}
            answer = urlencode(granted | {"state": asked["state"]})
            self.reply(302, {}, Location=f"{asked['redirect_uri']}?{answer}")
        elif url.path == "/keys":
            self.reply(200, {"keys": [provider.key.as_dict(private=False)]})
        else:
            paths = {
                "authorization_endpoint": "authorize",
                "token_endpoint": "token",
                "jwks_uri": "keys",
            }
            endpoints = {name: f"{provider.url}/{path}" for name, path in paths.items()}
            self.reply(200, {"issuer": provider.url, **endpoints})

    def do_POST(self):
        provider, now = self.server, int(time.time())
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {"iss": provider.url, "aud": CLIENT, "iat": now, "exp": now + 600}
        claims |= {"sub": provider.email, "email": provider.email, "nonce": provider.nonce}
        token = jwt.encode({"alg": "RS256", "kid": provider.key.kid}, claims, provider.key)
        self.reply(200, {"access_token": "a", "token_type": "Bearer", "id_token": token})

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@contextmanager
def identity_provider():
    """Set its `email` before each login; with None, it refuses."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as provider:
        provider.url = f"http://127.0.0.1:{provider.server_port}"
        provider.key = RSAKey.generate_key(auto_kid=True)
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        yield provider
        provider.shutdown()
