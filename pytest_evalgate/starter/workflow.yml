name: evalgate

on:
  pull_request:
  merge_group:
  push:
    branches: [main] # a pull request can read the cache that a run on main has saved
  schedule:
    - cron: "23 5 * * 1" # live, on Mondays: a replayed reply can't show that the model has changed

permissions:
  contents: read

concurrency:
  group: evalgate-${{ github.event_name }}-${{ github.ref }} # so no push displaces the live run
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      pull-requests: write # only for --evalgate-comment
    env:
      CACHE_FOLDER: "@CACHE@"
    defaults:
      run:
        working-directory: "@FOLDER@"
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2 # with the commit that this one was merged with, should the base move on
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install your project
        # Use your own install command. It must bring pytest-evalgate, by path or git URL.
        run: python -m pip install -r requirements.txt
      - name: Fetch the base branch, whose baselines the gates must also meet
        if: github.base_ref
        run: git fetch --no-tags --depth=1 origin "+refs/heads/$GITHUB_BASE_REF:refs/remotes/origin/$GITHUB_BASE_REF"
      - uses: actions/cache/restore@v6
        id: cache
        with:
          path: ${{ env.CACHE_FOLDER }}
          key: evalgate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: |
            evalgate-${{ github.run_id }}-
            evalgate-
      - name: Run the gates
        env:
          GITHUB_TOKEN: ${{ github.token }}
          # Forks and Dependabot get no secrets. Replay needs none, but an SDK won't start without
          # a key. Add a line like this for any other key that your app reads.
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY || 'placeholder' }}
          NO_SECRETS: ${{ github.secret_source != 'Actions' }}
        run: |
          options=(--evalgate)
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then options+=(--evalgate-comment); fi
          if [ "$GITHUB_EVENT_NAME" = schedule ]; then
            options+=(--evalgate-live)
          elif [ "$NO_SECRETS" = true ] && [ "$OPENAI_API_KEY" = placeholder ]; then
            echo "::warning title=evalgate::This run has no secrets. Gates that need a judge are left out."
            options+=(-m "not evalgate_judge")
          fi
          python -m pytest evals "${options[@]}" \
            --evalgate-html="$RUNNER_TEMP/evalgate/report.html" \
            --evalgate-json="$RUNNER_TEMP/evalgate/result.json"
      - uses: actions/cache/save@v6 # also after a red run: a re-run gets the same replies, for nothing
        if: always() && steps.cache.outcome == 'success' && hashFiles(format('{0}/**', env.CACHE_FOLDER)) != ''
        with:
          path: ${{ env.CACHE_FOLDER }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - uses: actions/upload-artifact@v7
        # Enterprise Server does not run this action.
        if: ${{ !cancelled() && (github.server_url == 'https://github.com' || endsWith(github.server_url, '.ghe.com')) }}
        with:
          name: evalgate
          path: ${{ runner.temp }}/evalgate
          if-no-files-found: ignore
