"""A GitHub, a model and a runner on this machine, for `handbell try` and the tests. The action never imports it."""
