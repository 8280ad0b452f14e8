"""One file per suite, written once against the back-end interface."""
