# Runs the base branch's rubric, so that a request cannot bring an easier one of its own.
name: Chalk gate
on: pull_request
permissions:
  contents: read
jobs:
  chalk-gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Run the base branch's rubric
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          @GATE@
