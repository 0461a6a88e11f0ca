# Copy to .github/workflows/nightly.yml. docs/ci.md explains it.
# Set the variables REGISTRY (registry.example.com), REPOSITORY (team/stacks) and REGISTRY_USER, and the secret REGISTRY_PASSWORD.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs must not move the same tags at once.
concurrency: nightly

env:
  STACKS: stacks/nightly.hcl
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER }}
  IMAGES: ${{ vars.REGISTRY }}/${{ vars.REPOSITORY }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      started: ${{ steps.plan.outputs.started }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go build -trimpath -buildvcs=false -o stackbuild ./cmd/stackbuild
      - uses: actions/upload-artifact@v6
        with:
          name: stackbuild
          path: stackbuild
          overwrite: true
      - id: plan
        run: |
          matrix=$(./stackbuild plan "$STACKS" --locked --format github --shards 4)
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"
          echo "started=$(date +%s)" >>"$GITHUB_OUTPUT"

  drift:
    needs: plan
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          name: stackbuild
      # Artifacts lose their modes.
      - run: chmod +x stackbuild
      - run: ./stackbuild lock "$STACKS" --check

  build:
    name: build ${{ matrix.shard }}
    needs: plan
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          name: stackbuild
      - run: chmod +x stackbuild
      - name: Allow the engine its user namespace
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Log in
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Build
        env:
          SHARD: ${{ matrix.shard }}
          # Every shard fills in {date} alike.
          SOURCE_DATE_EPOCH: ${{ needs.plan.outputs.started }}
        run: |
          ./stackbuild build "$STACKS" --locked --shard "$SHARD" --run-id "$GITHUB_RUN_ID" --timeout 90m \
            --to "docker://$IMAGES" --tag '{cell}' --tag '{cell}-{date}' --publish all-or-none \
            --cache-from "type=registry,ref=$IMAGES-cache" --cache-to "type=registry,ref=$IMAGES-cache,mode=max" \
            --report report
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: shard-${{ matrix.index }}
          path: report
          overwrite: true

  report:
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: stackbuild
      - run: chmod +x stackbuild
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      # A cache entry cannot be replaced, so each night has its own, and the prefix finds the newest.
      - uses: actions/cache/restore@v5
        with:
          path: last-night
          key: nightly-report-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-report-
      - name: Log in
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
      - name: Merge, compare and publish
        run: ./stackbuild report shards --previous last-night --output report --publish
      - name: Show the summary, and keep the report for tomorrow
        id: keep
        if: ${{ !cancelled() && hashFiles('report/report.json') != '' }}
        run: |
          cat report/summary.md >>"$GITHUB_STEP_SUMMARY"
          mkdir -p last-night
          cp report/report.json last-night/
      - if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        uses: actions/cache/save@v5
        with:
          path: last-night
          key: nightly-report-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        uses: actions/upload-artifact@v6
        with:
          name: report
          path: report
          overwrite: true
