"""`python -m panoloc_core` is the panoloc command."""

from panoloc_core.cli.main import main

main()
