"""`relay dev`: a Python Worker in real workerd, with nothing but npm and PyPI."""
