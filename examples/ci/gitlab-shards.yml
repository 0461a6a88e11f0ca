# The child pipeline of gitlab.yml, from which it gets $STACKS and the job .shards.
# It is ordered by stages, since `needs` takes at most 50 jobs.
stages: [compile, build, report]

variables:
  IMAGES: $CI_REGISTRY_IMAGE/stacks

default:
  image: golang:1.26

.login:
  before_script:
    - mkdir -p ~/.docker
    - auth=$(printf '%s:%s' "$CI_REGISTRY_USER" "$CI_REGISTRY_PASSWORD" | base64 -w0)
    - printf '{"auths":{"%s":{"auth":"%s"}}}' "$CI_REGISTRY" "$auth" >~/.docker/config.json

compile:
  stage: compile
  script:
    - go build -trimpath -buildvcs=false -o stackbuild ./cmd/stackbuild
  artifacts:
    paths: [stackbuild]

build:
  stage: build
  extends: [.shards, .login]
  # A runner with `privileged = true`. With --builder, any runner will do.
  tags: [privileged]
  timeout: 3h
  script:
    - apt-get update -qq && apt-get install -qqy python3-pip
    # Every shard fills in {date} alike.
    - export SOURCE_DATE_EPOCH="$(date -d "$CI_PIPELINE_CREATED_AT" +%s)"
    - >-
      ./stackbuild build "$STACKS" --locked --shard "$SHARD" --run-id "$CI_PIPELINE_ID" --timeout 90m
      --to "docker://$IMAGES" --tag '{cell}' --tag '{cell}-{date}' --publish all-or-none
      --cache-from "type=registry,ref=$IMAGES-cache" --cache-to "type=registry,ref=$IMAGES-cache,mode=max"
      --report "shards/$CI_JOB_ID"
  artifacts:
    when: always
    paths: [shards]

report:
  stage: report
  extends: .login
  when: always
  # The artifacts API finds only pipelines that passed, so last night's report is kept in the cache.
  cache:
    key: nightly-report
    paths: [last-night]
    when: always
  script:
    - ./stackbuild report shards --previous last-night --output report --publish
  after_script:
    - mkdir -p last-night && cp report/report.json last-night/
  artifacts:
    when: always
    paths: [report]
    reports:
      junit: report/junit.xml
