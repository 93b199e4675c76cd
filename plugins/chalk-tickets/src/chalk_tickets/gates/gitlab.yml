# Runs the base branch's rubric, so that a request cannot bring an easier one of its own.
chalk-gate:
  image: @IMAGE@
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - |
      git fetch --quiet origin "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
      BASE=FETCH_HEAD
      @GATE@
