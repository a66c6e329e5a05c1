"""`@pytest.mark.evalcase`: ordinary tests as a gate.

One item, the gate, stands in for the marked tests, so xdist gives them all to one worker. Its task
runs a test once. When the verdict is in, each test is reported under its own name.
"""
