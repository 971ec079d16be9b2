paths:
  .github/workflows/slipway-release.yml:
    ignore:
      # GitHub has had this key since May 2026; actionlint 1.7.12 is older.
      - 'unexpected key "queue" for "concurrency" section'
