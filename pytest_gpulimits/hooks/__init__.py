"""The pytest side: settings, guards, errors and fixtures."""
