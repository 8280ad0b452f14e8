# This project's workflows pin every action to a commit, and a test holds them to it. The examples are shorter.
rules:
  unpinned-uses:
    config:
      policies:
        actions/*: ref-pin
        org/gpu-validate: ref-pin
