"""Every rule of relay, in plain Python. Nothing here knows that it runs on Cloudflare."""

__version__ = "0.6.0"
