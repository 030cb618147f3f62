"""Real servers on loopback, as fixtures. tests/conftest.py loads them from `fixtures.py`."""
