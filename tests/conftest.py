pytest_plugins = ["pisub.testing.fixtures"]
