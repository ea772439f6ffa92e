"""Thin adapters between Cloudflare's runtime and the rules in `relay`.

Most of a request's time goes in crossing between Python and JavaScript. So these use the
runtime's own objects rather than the SDK's wrappers, and move structures as one JSON string.
"""
