"""A stand-in for Cloudflare Access: its keys at a loopback address, and tokens that PyJWT signs."""

import json
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

AUDIENCE = "a" * 64


@cache
def private_key(name):
    return rsa.generate_private_key(65537, 2048)


class Access(ThreadingHTTPServer):
    def __init__(self):
        class Certs(BaseHTTPRequestHandler):
            def do_GET(handler):
                self.fetches += 1
                time.sleep(self.delay_sec)
                body = self.instead or json.dumps({"keys": list(map(_jwk, self.keys))}).encode()
                handler.send_response(200 if handler.path == "/cdn-cgi/access/certs" else 404)
                handler.send_header("content-length", str(len(body)))
                handler.end_headers()
                handler.wfile.write(body)

            def log_message(handler, *arguments):
                pass

        super().__init__(("127.0.0.1", 0), Certs)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.keys, self.fetches, self.instead = ["first"], 0, None
        self.delay_sec = 0
        self.settings = {
            "RELAY_ACCESS_ISSUER": self.issuer,
            "RELAY_ACCESS_AUDIENCE": AUDIENCE,
            "RELAY_ACCESS_ADMINS": "Keeper@Example.com",
            "RELAY_ALLOW_PRIVATE_URLS": True,
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def token(self, now, *, key="first", kid=None, algorithm="RS256", **claims):
        claims = {"iss": self.issuer, "aud": [AUDIENCE], "email": "reader@example.com"} | claims
        claims = {"exp": int(now) + 3600, "nbf": int(now)} | claims
        signer = {"none": None, "HS256": "a shared secret, " * 2}.get(algorithm, private_key(key))
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, signer, algorithm, {"kid": kid or key})


def _jwk(name):
    public = RSAAlgorithm.to_jwk(private_key(name).public_key(), as_dict=True)
    return {"kid": name, "kty": "RSA", "alg": "RS256", "use": "sig"} | {x: public[x] for x in "ne"}


async def verify_rs256(key, signed, signature):
    """What Web Crypto does in the Worker."""
    return RSAAlgorithm(RSAAlgorithm.SHA256).verify(signed, RSAAlgorithm.from_jwk(key), signature)
