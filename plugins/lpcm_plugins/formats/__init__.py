"""The files that users keep scans in. docs/formats.md says what comes back from each."""
