"""The senders of webhooks. One module says how a sender signs, names and sums up its own.

`schemes.py` lists them, and `scheme.py` says what each must give.
"""
