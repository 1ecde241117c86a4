"""The command line. Commands import what they need when run, so help stays quick."""
