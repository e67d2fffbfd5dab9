filters:
  - name: example.com/Magic
    config:
      prefix: GAME
clusters:
  - endpoints:
      - address: 127.0.0.1:7654
