"""The command line, launchers, experiments and reports."""
