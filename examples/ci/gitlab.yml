# Copy to .gitlab-ci.yml, and add a pipeline schedule. docs/ci.md explains it.
# A matrix must be known when its pipeline starts, so the shards run in a child pipeline.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "web"

variables:
  STACKS: stacks/nightly.hcl

default:
  image: golang:1.26
  before_script:
    - apt-get update -qq && apt-get install -qqy python3-pip
    - go build -trimpath -buildvcs=false -o stackbuild ./cmd/stackbuild

plan:
  stage: build
  script:
    - ./stackbuild plan "$STACKS" --locked --format gitlab --shards 4 >shards.yml
  artifacts:
    paths: [shards.yml]

drift:
  stage: test
  script:
    - ./stackbuild lock "$STACKS" --check

nightly:
  stage: test
  # Two runs must not move the same tags at once.
  resource_group: nightly
  trigger:
    strategy: depend
    include:
      - artifact: shards.yml
        job: plan
      - local: examples/ci/gitlab-shards.yml
